_target_: sim.policies.Elastic
