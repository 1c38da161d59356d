# A100 cards on PCIe 4 without NVLink, and one EDR InfiniBand port for each node.
gpu: a100
intra_link: pcie4
nics_per_node: 1
nic_gbps: 100
