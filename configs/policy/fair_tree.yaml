_target_: sim.policies.FairTree
