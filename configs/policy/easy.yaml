_target_: sim.policies.Easy
