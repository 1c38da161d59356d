"""Plain statistics that are NaN, without a warning, when there is nothing to describe."""

import numpy as np
from numpy.typing import ArrayLike


def mean(values: ArrayLike) -> float:
    values = np.asarray(values, float)
    return share(values.sum(), len(values))


def percentile(values: ArrayLike, percent: float) -> float:
    values = np.asarray(values, float)
    return float(np.percentile(values, percent)) if len(values) else np.nan


def largest(values: ArrayLike) -> float:
    return float(np.fmax.reduce(np.asarray(values, float), initial=np.nan))


def share(part: float, whole: float) -> float:
    return float(part / whole) if whole else np.nan
