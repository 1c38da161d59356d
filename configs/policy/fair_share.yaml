_target_: sim.policies.FairShare
