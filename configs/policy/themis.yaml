_target_: sim.policies.Themis
