"""What a job asked for besides GPUs, and how the site's rules held it back."""

from sim.analysis.explain.history import History, Row
from sim.analysis.limit_use import LimitUse
from sim.model.limits import THROTTLE
from sim.model.text import listed
from sim.model.units import counted, human_time

_MOST_NAMED = 3


def needs(history: History, job: Row) -> str:
    """Such as `2 GPUs, 16 CPUs and 64 GB of memory`."""
    gpus = f"{job.gpu_fraction:.3g} of a GPU" if job.gpu_fraction else counted(job.gpus, "GPU")
    parts = [gpus] * bool(job.gpus or job.gpu_fraction)
    if asked := history.request(job.job_id):
        declared = history.run.info.get("node_resources", {})
        parts += [counted(asked.cpus, "CPU")] * bool(asked.cpus and "cpus" in declared)
        memory = f"{round(asked.memory_mb / 1024, 1):,g} GB of memory"
        parts += [memory] * bool(asked.memory_mb and "memory_mb" in declared)
        alone = {"node": "its nodes to itself", "user": "nodes without other users"}
        parts += [alone[asked.exclusive]] if asked.exclusive else []
    return listed(parts, most=4) or "no GPU"


def hold(history: History, job: Row) -> str:
    """Why the job became eligible only after its submission."""
    asked, when = history.request(job.job_id), history.when(job.eligible)
    when = f"at {when}" if job.eligible <= history.end else "after the replay's end"
    reasons = []
    if asked and asked.after:
        reasons.append(f"it depends on {listed(asked.after.split(), most=4)}")
    claims = history.run.limits
    if asked and len(
        own := claims[(claims.limit_class == asked.limit_class) & (claims.kind == THROTTLE)]
    ):
        reasons.append(
            f"array {asked.array} runs {counted(int(own.most.iloc[0]), 'task')} at a time"
        )
    if not reasons:
        return f"The trace makes it eligible only {when}."
    why = " and ".join(reasons)
    return f"It became eligible only {when}: {why}. The metrics count that as a hold, not a wait."


def limits_and_reservations(history: History, job: Row, start: int, end: int) -> list[str]:
    """Name those that held the job between these times, the longest first."""
    asked = history.request(job.job_id)
    if not asked or start >= end:
        return []
    held = sorted(LimitUse(history.run).holds_on(job.job_id, start, end), key=lambda own: -own[1])
    sentences = [
        f"For {human_time(seconds)} of this wait, starting it"
        f"{f' in partition {claim.partition}' * bool(claim.partition)} would have broken "
        f"{claim.setting}{f', {claim.limit}' * (not claim.setting.startswith('limits.'))}."
        for claim, seconds in held[:_MOST_NAMED]
    ]
    windows = history.run.calendar
    reached = windows[(windows.end > start) & (windows.start < end + asked.time_limit)]
    reached = reached[reached.announced < end]
    if asked.partition and (of_node := history.run.info["node_resources"].get("partitions")):
        own = {n for n, names in enumerate(of_node) if set(names) & set(asked.partition.split(","))}
        reached = reached.loc[[not own.isdisjoint(nodes) for nodes in reached.nodes]]
    for window in reached.head(_MOST_NAMED).itertuples():
        times = f"from {history.when(window.start)} to {history.when(window.end)}"
        span = f"{history.nodes(window.nodes)} {times}"
        sentences.append(
            f"It asked for reservation {window.name}, which has {span}."
            if window.name == asked.reservation
            else f"With a time limit of {human_time(asked.time_limit)}, it had to keep clear of "
            f"reservation {window.name}, which has {span}."
        )
    return sentences
