_target_: sim.policies.Partition
