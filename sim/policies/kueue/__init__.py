"""Kueue. See docs/reference/kueue.md, whose sections these modules follow.

`quota`, `flavors`, `cycle`, `classical` and `fair_sharing` hold the rules. `requests`,
`demands`, `candidates`, `trial`, `preemption`, `backlog` and `crowd` are the structures beneath.
`scheduler` decides when cycles run, `sources` builds the trees, `nodes` ties flavors to the
cluster, `omissions` counts what is not modelled, and `policy` connects it all to the engine.
"""

from sim.policies.kueue.policy import Kueue

__all__ = ["Kueue"]
