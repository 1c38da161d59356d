"""Shortest job first, as Hu, Sun, Yan, Wen and Zhang use it for GPU clusters (SC '21).

It departs from their simulator in nothing. Length is the duration alone, whatever the GPUs.
"""

from sim.policies import Job, Ranked, View


class Sjf(Ranked):
    """The shortest true duration goes first, and nothing is preempted."""

    oracle = True

    def rank(self, job: Job, view: View) -> int:
        return view.duration_s(job)
