_target_: sim.policies.Conservative
