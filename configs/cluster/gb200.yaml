# NVL72 racks: 18 nodes of 4 GB200 GPUs in one NVLink domain, with NDR InfiniBand between.
gpu: gb200
