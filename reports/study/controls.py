"""Two policies of one line each. What they achieve too is no merit of a more elaborate one."""

from sim.policies import Job, Ranked, View


class SubmitOrder(Ranked):
    """The oldest job goes first."""

    def rank(self, job: Job, view: View) -> int:
        return job.order


class ShortestLimit(Ranked):
    """The job with the shortest time limit goes first."""

    def rank(self, job: Job, view: View) -> int:
        return job.time_limit_s
