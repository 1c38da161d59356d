"""Classical preemption: by quota and priority."""

from sim.model.cohorts import NEVER
from sim.model.job import Job
from sim.policies.kueue.candidates import highest_while_borrowing
from sim.policies.kueue.quota import ClusterQueue
from sim.policies.kueue.trial import Trial, Victim
from sim.policies.view import View
from sim.resources.amounts import Resources


def search(
    job: Job, queue: ClusterQueue, candidates: list[Victim], free: Resources, view: View
) -> list[Victim]:
    """The victims that make room for the job; none if nothing suffices."""
    entitled, others, own = _groups(job, queue, candidates)
    highest = highest_while_borrowing(queue, job.priority)
    for borrowing in _borrowing_choices(queue, entitled, others):
        allowed = [v for v in others if v.priority <= highest] if borrowing else others
        with Trial(job, queue, free, view, may_borrow=borrowing) as trial:
            for victim in (*entitled, *allowed, *own):
                if (victim.queue is queue or _borrows(victim)) and trial.take(victim):
                    return trial.needed()
    return []


def _groups(job: Job, queue: ClusterQueue, candidates: list[Victim]) -> list[list[Victim]]:
    """The candidates that borrow what the job's side owns, other outsiders, and its own queue."""
    home = queue.home(job.gpus)
    above_home = home.path[1:] if home else ()
    groups: list[list[Victim]] = [[], [], []]
    for victim in candidates:
        groups[2 if victim.queue is queue else victim.ancestor not in above_home].append(victim)
    return groups


def _borrowing_choices(
    queue: ClusterQueue, entitled: list[Victim], others: list[Victim]
) -> tuple[bool, ...]:
    """For each search in turn, whether the queue may end up borrowing."""
    only_reclaims = queue.rules.borrow_within_cohort == NEVER
    if not (entitled or others) or (only_reclaims and queue.usage >= queue.nominal):
        return (True,)
    return (False, True) if only_reclaims and not entitled else (True, False)


def _borrows(victim: Victim) -> bool:
    """Whether its queue still borrows, and each cohort above it short of the common ancestor."""
    for node in victim.queue.path:
        if node is victim.ancestor:
            break
        if node.usage <= node.total:
            return False
    return True
