"""What keeps each pending job from starting at the moment of the forecast."""

from sim.engine.resuming import Resumed
from sim.forecasting.forks import future_of
from sim.forecasting.plan import Plan
from sim.forecasting.present import HELD, RUNNING
from sim.model.errors import some_of
from sim.model.job import Job
from sim.model.limits import THROTTLE
from sim.model.units import FOREVER
from sim.policies.view import View

PRIORITY = "priority: other jobs come first"
NOTHING = "nothing: there is room"
STARTED = "nothing: it started while the snapshot was taken"


def for_good(plan: Plan, paused: Resumed) -> dict[int, str]:
    """By row, the jobs that will not start unless somebody acts, and why."""
    jobs = plan.jobs
    found = {row: f"never: {why}" for row, why in paused.refused.items()}
    found |= dict(jobs.hold[jobs.state == HELD].items())
    stuck = set(jobs.job_id[list(found)])
    waiting = jobs.job_id[jobs.job_id.isin(list(plan.setup.dependencies))].drop(
        found, errors="ignore"
    )
    count = 0
    while count < (count := len(stuck)):
        for row, job_id in waiting.items():
            parents = (name for own in plan.setup.dependencies[job_id] for name in own.job_ids)
            if job_id not in stuck and (parent := next(filter(stuck.__contains__, parents), None)):
                found[row] = f"dependency: on {parent}, which will not start"
                stuck.add(job_id)
    return found


def for_now(plan: Plan, paused: Resumed) -> dict[int, str]:
    """By row, the first thing in the way of each job that does not run."""
    view = paused.future(future_of(plan, 0, None)).view  # in which the closed nodes are closed
    found, known = {}, dict[object, str]()
    for row in plan.jobs.index[plan.jobs.state != RUNNING]:
        job = paused.jobs[row]
        if job.job_id in paused.dependencies.held:
            awaited = plan.setup.dependencies[job.job_id]
            found[row] = f"dependency: on {some_of((i for own in awaited for i in own.job_ids), 3)}"
        elif plan.jobs.queued[row] > view.now:
            found[row] = "its begin time"
        else:
            if (lane := view.lane_of(job)) not in known:
                known[lane] = _obstacle(job, view)
            found[row] = known[lane]
    return found


def _obstacle(job: Job, view: View) -> str:
    resources, now = view.resources, view.now
    if view.has_limits and (tally := view.limits.holding(job, now)):
        return (
            "its array's throttle" if tally.limit.kind == THROTTLE else f"limit: {tally.limit.name}"
        )
    if view.place(job):
        return PRIORITY
    windows = sorted((own for own in view.calendar.windows if own.end > now), key=lambda w: w.start)
    idle = resources.free + resources.returning
    if placement := resources.place(job, idle, FOREVER):
        for window in windows:
            is_own = window.name == job.reservation
            meets = window.start < now + job.time_limit_s and set(window.nodes) & set(
                placement.nodes
            )
            if is_own or meets:
                return f"reservation: {window.name}"
    open_to = view.open_to(job)
    if not view.fits(job, resources.capacity) and windows:
        return f"reservation: {windows[0].name}"
    if resources.offline_gpus and _fits_anywhere(job, view):
        return "nodes that are down or drained"
    free = resources.free.on(open_to)
    gpus = free.gpus_in_best_pool(job.shape) if job.shape.pools else free.gpus()
    if gpus < job.gpus:
        return f"GPUs: it needs {job.gpus:,}, and may have {gpus:,}"
    if job.gpu_fraction:
        return "shared GPUs: none has room for its part"
    if job.shape.needs and (not job.gpus or free.starved_gpus(job.shape) is not None):
        return "CPUs or memory, beside the free GPUs"
    return f"fragmentation: {gpus:,} GPUs are free, but not together"


def _fits_anywhere(job: Job, view: View) -> bool:
    resources = view.resources
    return (
        (resources.free + resources.offline - resources.uninstalled)
        .on(view.open_to(job))
        .fits(job.shape)
    )
