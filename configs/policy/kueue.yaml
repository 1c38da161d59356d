_target_: sim.policies.Kueue
