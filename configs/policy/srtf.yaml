_target_: sim.policies.Srtf
