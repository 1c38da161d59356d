"""Shortest job first, as in the simulator of Lucid (Hu et al., ASPLOS '23).

It has no departures from that. Length is the duration alone, whatever the GPUs.
"""

from sim.policies import Job, Ranked, View


class Sjf(Ranked):
    """The shortest true duration goes first, and nothing is preempted."""

    oracle = True

    def rank(self, job: Job, view: View) -> int:
        return view.duration_s(job)
