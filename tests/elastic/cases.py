"""A model whose speed is plain to see, and a policy that does as it is told."""

from sim.policies import Policy, Resize, Start, Wake
from tests.support import attempts_of, job

TINY = {"params_b": 0.01, "seq_len": 2048, "micro_batch": 1, "accumulation": 840, "min_gpus": 1}
"""It scales evenly: it hardly communicates, and every number up to 8 divides its batch."""
LINEAR = {"profiles": {"tiny": TINY, "medium": {"min_gpus": None}, "large": {"min_gpus": None}}}


def elastic(job_id, submit, duration, gpus, least, most, account=None, **more):
    return job(job_id, submit, duration, gpus, account, min_gpus=least, max_gpus=most, **more)


def held(run, job_id):
    """When each of the job's attempts began, and on how many GPUs."""
    return [(own.start, sum(own.node_gpus)) for own in attempts_of(run, job_id).itertuples()]


def valid_sizes(run, job_id):
    return run.sizes.gpus[run.sizes.job_id == job_id].tolist()


class Scripted(Policy):
    """Starts each job at `first` GPUs or its own size, and resizes the oldest at given times."""

    def __init__(self, first=None, resizes=None, protect_s=0):
        self.first, self.resizes, self.protect_s = first, resizes or {}, protect_s

    def schedule(self, view):
        for waiting in view.queue:
            sized = view.at_size(waiting, self.first or waiting.gpus)
            if placement := view.place(sized):
                yield Start(sized, placement, protect_s=self.protect_s)
        if (to := self.resizes.get(view.now)) is not None:
            attempt = view.running[0]
            yield Resize(attempt, view.place_resized(attempt, to) if type(to) is int else to)
        yield from (Wake(time) for time in self.resizes if time > view.now)
