# Durations exactly as recorded, and preemption that loses nothing and costs nothing.
checkpoint_interval: 0s
restart_cost: 0s
storage_gbytes_per_s: null
interactive: {busy: 1, restorable: true}
priorities: [1]
min_runtime: 0s
time_limit: exact
recorded_on: anywhere
