# As ai2_new, with the further rules of fair_share_plus.
policy: {name: fair_share_plus, window: 7d, max_protection: 8h}

assume.backlog: 2.5
assume.outages:
  failures_per_node_day: 0.0065
  drains_per_node_day: 0.02
  evict_after: 2d
