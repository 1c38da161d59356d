# A trace file, or a list of them. Naming one on the command line selects this.
file: null
load: null  # rescale arrivals to this offered load

format: null  # sacct, swf, helios, acme, philly, alibaba or native; null goes by the content
fields: null  # the columns of a file without a header, as [JobID,User,...]
columns: {}  # the file's header for each native column, as trace.columns.gpus=NumGPUs
encoding: null  # as cp1251; null works it out
day_first: null  # true if 01/02/2024 is in February; null works it out, or asks
decimal: null  # point or comma; null works it out, or asks
timezone: null  # of times that have none, as Europe/Oslo; null is UTC

qos_priority: null  # a level for each QOS, as {high:2,normal:1}; null goes by sacct's QOS names
gpu_type: allocated  # sacct: hold a job to the type that it got, or requested, or none
resource: gpu  # sacct: cpu replays CPUs as one flat pool

since: null  # keep jobs submitted from this date, or this long after the first
before: null
accounts: null  # keep only these accounts, and those below them
partitions: null
anonymize: false  # replace names by numbered ones
