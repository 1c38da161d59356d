# A100 SXM nodes with NVSwitch, and one HDR InfiniBand port for each GPU.
gpu: a100
