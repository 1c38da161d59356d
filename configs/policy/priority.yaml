_target_: sim.policies.Priority
