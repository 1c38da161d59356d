_target_: sim.policies.Fifo
