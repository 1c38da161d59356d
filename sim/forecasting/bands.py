"""Turns the forks' waits into a likely one and an 80% band."""

import numpy as np
import pandas as pd

from sim.model.units import FOREVER

_LATEST_STARTS = 500


def usual_wait_s(jobs: pd.DataFrame) -> float:
    """The median wait of the jobs that started last."""
    begun = jobs.dropna(subset="start").nlargest(_LATEST_STARTS, "start")
    waits = (begun.start - begun.eligible.fillna(begun.submit)).clip(lower=0)
    return float(waits.median()) if len(waits) else 0


def of(waits: pd.DataFrame, usual_s: float, longest_s: int) -> pd.DataFrame:
    """`waits` are by job and fork. A quantile beyond `longest_s` is null.

    Real jobs also wait for reasons that no replay has. So the band's late end is put twice as far
    from the median as the forks have it, and later again by `usual_s`.
    """
    finite = waits.clip(upper=FOREVER).to_numpy(float)
    early, likely, late = np.quantile(finite, (0.1, 0.5, 0.9), axis=1, method="weibull")
    found = pd.DataFrame(np.c_[early, likely, 2 * late - likely + usual_s], waits.index)
    return found.round().where(np.c_[early, likely, late] <= longest_s)
