# The generated lab, at the size of Ai2's smallest cluster.
gpus: 88
users: 40
