"""Where the cluster's GPU-hours went."""

import numpy as np
import pandas as pd

from sim.analysis import timeline
from sim.analysis.timeline import Steps
from sim.model.units import HOUR
from sim.store.run import Run

USES = (
    *("useful work", "communication", "placement", "checkpoints", "restarts", "lost work"),
    *("idle holding", "repairs", "idle"),
)


def gpu_hours(run: Run, stays: pd.DataFrame) -> pd.Series:
    """By use, over the measured span. They add up to the whole cluster's, and none is negative.

    So an attempt that ran faster than recorded counts for the time that it took, whereas goodput
    credits it with its recorded time.
    """
    span = timeline.measured_span(run)

    def hours(steps: Steps) -> float:
        return max(0.0, float(np.diff(steps.area(span))[0]) / HOUR)

    running_s = stays.end - stays.start - stays.restart_s - stays.lost_s - stays.save_s
    stays = stays.assign(work_s=np.minimum(stays.work_s, running_s))
    uses = {name: hours(steps) for name, steps in timeline.uses(stays)}
    talking = stays[stays.communication > 0]
    talking = talking.assign(work_s=talking.work_s * talking.communication)
    communication = hours(next(timeline.uses(talking))[1])  # the first is work
    parts = [
        uses["work"] - communication,
        communication,
        *(uses[name] for name in ("placement", "checkpoint", "restart", "lost", "idle_holding")),
        hours(timeline.offline(run)),
    ]
    whole = timeline.capacity(run) * (span[1] - span[0]) / HOUR
    return pd.Series([*parts, max(0.0, whole - sum(parts))], USES).round(6)
