# The generated lab, as a small group.
gpus: 32
users: 10
