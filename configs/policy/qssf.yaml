_target_: sim.policies.Qssf
