"""The outcomes of `schedsim check`."""

import math
from typing import NamedTuple

PASSED = ("ok", "better")
"""The other statuses are `worse`, `limit`, `missing`, `trace` and `error`."""


class Verdict(NamedTuple):
    """The outcome of one metric, limit or trace of a scenario, against the baseline file."""

    scenario: str
    check: str
    """What was checked: a metric, a limit, `trace` or `replay`."""
    status: str
    metric: str = ""
    old: float = math.nan
    new: float = math.nan
    allowed: float = math.nan
    """The tolerance, or a limit's bound."""
    excess: float = math.nan
    """How far the new value is beyond what is allowed; below 0 if it is within."""
    detail: str = ""

    @property
    def passed(self) -> bool:
        return self.status in PASSED
