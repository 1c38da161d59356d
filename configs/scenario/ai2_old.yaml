# The regime that Ai2 left: everyone asks for the top priority and for protection without end, and
# some people keep a GPU busy with an idle job. Compare it with ai2_new; docs/reference/assumptions.md has more.
policy: priority
assume.gaming:
  inflate: 1
  squat: 0.2  # invented

# As in ai2_new.
assume.backlog: 2.5
assume.outages:
  failures_per_node_day: 0.0065  # the higher of two rates that Meta has reported
  drains_per_node_day: 0.02  # invented
  evict_after: 2d  # invented: how long a person takes to clear a node
