"""Shortest remaining time first (Schrage, 1968), for gangs as in Lucid (Hu et al., ASPLOS '23).

Departures from Lucid's simulator: a victim rejoins the queue after a second, and what a preemption
costs is the scenario's to say. A job on a slow placement is ranked as if it were on a good one.
"""

from sim.policies import Job, Rounds, View


class Srtf(Rounds):
    """At every event, the jobs with the least true time left get the GPUs."""

    oracle = True
    counts_down = True

    def rank(self, job: Job, view: View) -> int:
        return view.time_left_s(job)
