_target_: sim.policies.RoundRobin
