"""Quasi-shortest service first (Hu, Sun, Yan, Wen and Zhang, SC '21).

Departures from the paper: it blends a rolling estimate with a boosted-tree model that was trained
on earlier months, and matches job names by edit distance. This has the rolling estimate alone,
learnt during the replay, and takes a user's jobs of one size to be alike. A model's predictions
can be given in a column of the trace, and are then blended in.
"""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

from sim.policies import Attempt, Job, PolicyError, Ranked, View, key


@dataclass(kw_only=True, eq=False)
class Qssf(Ranked):
    """The least predicted GPU time goes first, and nothing is preempted."""

    decay: float = key(0.5, "share", "The weight that a user's earlier jobs keep at each new one.")
    prediction: str | None = key(None, "text", "An extra column with predicted seconds.")
    blend: float = key(0.5, "share", "The weight of that column against the rolling estimate.")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._decay, self._blend = self.read_key("decay"), self.read_key("blend")
        self._column = self.read_key("prediction")
        self.history: dict[Hashable, tuple[float, float]] = {}
        """For each kind of job, the weighted sum of the run times seen, and that of the weights."""

    def rank(self, job: Job, view: View) -> float:
        seconds = self.estimate_s(job)
        if self._column and (predicted := view.column(job, self._column)) is not None:
            if isinstance(predicted, str) or predicted < 0:
                raise PolicyError(f"has {predicted!r} as the predicted seconds of {job.job_id}.")
            seconds += self._blend * (predicted - seconds)
        return (job.gpus + job.gpu_fraction) * seconds

    def estimate_s(self, job: Job) -> float:
        """The mean of the most similar jobs that have finished. Before any has, all are equal."""
        total, weight = next(filter(None, map(self.history.get, _kinds(job))), (1, 1))
        return total / weight

    def begin(self, view: View) -> None:
        super().begin(view)
        self._ran_s: dict[int, int] = defaultdict(int)

    def on_stopped(self, attempt: Attempt, now: int, outcome: str = "finished") -> None:
        job = attempt.job
        self._ran_s[job.order] += now - attempt.start
        if outcome == "finished":
            seconds = self._ran_s.pop(job.order)
            for kind, keeps in zip(_kinds(job), (self._decay, 1, 1), strict=True):
                total, weight = self.history.get(kind, (0, 0))
                self.history[kind] = (total * keeps + seconds, weight * keeps + 1)


def _kinds(job: Job) -> tuple[Hashable, ...]:
    """The user's jobs of this size, anyone's of this size, and all jobs."""
    return (job.user, job.gpus), job.gpus, None
