# fair_share with the rules of docs/reference/fair-share.md#fair_share_plus. Each can be turned off alone.
_target_: sim.policies.FairShare
holding: 0.25
large_first: 32
fast_lane: 1h
small_first: true
defragment: true
backoff: 35m
victims: least_loss
max_loss: 2m
eviction_cost: 30s
