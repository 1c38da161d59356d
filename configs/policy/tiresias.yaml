_target_: sim.policies.Tiresias
