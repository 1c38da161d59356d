"""Where the cluster's GPU-hours went."""

import numpy as np
import pandas as pd

from sim.analysis import timeline
from sim.analysis.run_data import RunData, once_per_run
from sim.analysis.timeline import Steps
from sim.model.units import HOUR

USES = (
    *("useful work", "communication", "placement", "checkpoints", "restarts", "lost work"),
    *("idle holding", "repairs", "idle"),
)


@once_per_run
def by_use(data: RunData) -> pd.Series:
    """The measured span's GPU-hours by use. They add up to the cluster's, and none is negative.

    So an attempt that ran faster than recorded counts for the time that it took, whereas goodput
    credits it with its recorded time.
    """
    span, attempts = data.span, data.attempts

    def hours(steps: Steps) -> float:
        return max(0.0, float(np.diff(steps.area(span))[0]) / HOUR)

    overhead_s = attempts.restart_s + attempts.lost_s + attempts.save_s
    running_s = attempts.end - attempts.start - overhead_s
    attempts = attempts.assign(work_s=np.minimum(attempts.work_s, running_s))
    uses = {name: hours(steps) for name, steps in timeline.uses(attempts)}
    talking = attempts[attempts.communication > 0]
    talking = talking.assign(work_s=talking.work_s * talking.communication)
    communication = hours(next(timeline.uses(talking))[1])  # the first is work
    parts = [
        uses["work"] - communication,
        communication,
        *(uses[name] for name in ("placement", "checkpoint", "restart", "lost", "idle_holding")),
        hours(data.offline),
    ]
    whole = data.capacity * (span[1] - span[0]) / HOUR
    return pd.Series([*parts, max(0.0, whole - sum(parts))], USES).round(6)
