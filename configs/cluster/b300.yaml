# B300 nodes with NVSwitch, and one XDR InfiniBand port for each GPU.
gpu: b300
