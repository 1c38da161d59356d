# B200 nodes with NVSwitch, and one NDR InfiniBand port for each GPU.
gpu: b200
