_target_: sim.policies.Sjf
