"""Turns the forks' waits into a likely one and an 80% band."""

import numpy as np
import pandas as pd

_SHARES = (0.1, 0.5, 0.9)


def of(waits: pd.DataFrame) -> pd.DataFrame:
    """`waits` are by job and fork. A quantile at which a job does not start is null."""
    with np.errstate(invalid="ignore"):
        found = np.quantile(waits.to_numpy(float), _SHARES, axis=1, method="weibull").T
    return pd.DataFrame(np.where(np.isfinite(found), found, np.nan).round(), waits.index)
