# V100 nodes with an NVLink mesh, and four EDR InfiniBand ports.
gpu: v100
