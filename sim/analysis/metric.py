"""What a metric is: a name, a function of a run, a unit, a direction and its wording."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from sim.analysis.run_data import RunData

HIGHER, LOWER = "higher", "lower"
"""The two directions in which a metric can get worse, as a baseline file spells them."""


class Unit(Enum):
    """Decides how a value is shown, and whether a limit may be a duration or a percentage."""

    SECONDS = auto()
    SHARE = auto()
    LOAD = auto()
    NUMBER = auto()
    UNKNOWN = auto()
    """A user's number, which may be of any magnitude."""


@dataclass(frozen=True)
class Metric:
    name: str
    function: Callable[[RunData], float] | None
    """None if the metric is known only by its name, or is a column that `groups` computes."""
    unit: Unit
    worse: str = ""
    """HIGHER or LOWER. Without it, nothing calls a change in the metric better or worse."""
    label: str = ""
    """Its heading in tables and figures, if that is not its name."""
    phrase: str = ""
    """How a report's summary mentions it. Without one, the summary does not."""
    in_record: bool = False
    """Whether a trace's own history gives it. If not, it is NaN under `policy=recorded`."""

    @property
    def title(self) -> str:
        return self.label or self.name

    def of(self, data: RunData) -> float:
        if self.function is None or (data.run.is_recorded and not self.in_record):
            return np.nan
        return self.function(data)


def rounded(value: float) -> float:
    """Keep twelve figures, which hides the order of summation that differs between machines."""
    return int(value) if isinstance(value, int | np.integer) else float(f"{value:.12g}")


def worsening(worse: str, change: float) -> float:
    """The change, signed so that above 0 is worse."""
    return change if worse == HIGHER else -change
