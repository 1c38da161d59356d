"""Limits as data. The `limits` keys, an accounts file and Slurm's files all become these."""

from collections.abc import Callable
from typing import NamedTuple

HELD = "held"
"""A cap on what running jobs hold together."""
NODES = "nodes"
"""A cap on the distinct nodes that they are on."""
THROTTLE = "throttle"
"""A cap on the running tasks of an array. The time for which it holds a task is no wait."""
REMAINING = "remaining"
"""A cap on what they hold, times the minutes left of their time limits."""
SPENT = "spent"
"""A cap on what jobs have held so far, times minutes. That usage decays, or is reset."""
COMMITTED = "committed"
"""A cap on those two together, under which a job that starts can finish."""
HOURS = "hours"
"""The hours in which a class of job may start. Its `changes` are to 0 and to no limit."""
TOO_WIDE = "too_wide"
"""The same, for the dates on which a job has a place on the GPUs that are installed."""

Changes = tuple[tuple[int, float], ...]
"""Values in order of time, each with the time from which it holds. The first's is 0."""


class Limit(NamedTuple):
    """A cap on one resource, for one scope such as a user in a QOS."""

    name: str
    """Completes "over ..." in a message."""
    setting: str
    """As the user wrote it, such as `limits.gpus_per_user=8`. With `name`, it is unique."""
    most: float
    kind: str = HELD
    half_life_s: int = 0
    """How fast spent minutes decay. 0: they do not."""
    next_reset: Callable[[int], int] | None = None
    """Gives the first time after another at which spent minutes return to 0."""
    changes: Changes = ()
    """Its `most` over time, if that changes."""


class Claim(NamedTuple):
    """What one job counts for against a limit."""

    limit: Limit
    amount: float
    enforced: bool = True
    """False where another limit takes precedence, so that the job counts but is never held."""


class Option(NamedTuple):
    """A partition in which the jobs of one limit class may run, and their claims there."""

    claims: tuple[Claim, ...]
    partition: str = ""
    """Blank if they name only one."""


LimitClass = tuple[Option, ...]
"""The options in order of preference."""
