# The H100 nodes in racks. The generated lab runs on this unless another is chosen.
nodes_per_rack: 16
