_target_: sim.policies.Drf
