"""What a replay is given, and what it gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd

from sim.model.accounts import Accounts
from sim.model.limits import LimitClass
from sim.model.rules import Awaited, Pacing, Recovery, Repairs
from sim.resources.placement import BestFit


@dataclass(frozen=True)
class Setup:
    """All that a replay needs, apart from the policy."""

    jobs: pd.DataFrame
    """In submit order, indexed from 0, with every assumption filled in.

    A column `refused` may say why the site would never start a job.
    """
    placer: BestFit
    accounts: Accounts
    recoveries: Sequence[Recovery]
    """How each job saves its work, by row."""
    abandon_after: int
    """A job is given up after this many attempts in a row that keep no work."""
    repairs: Repairs = field(default_factory=Repairs)
    backlog_gpus: float | None = None
    limits: Sequence[LimitClass] = ()
    """By the jobs' `limit_class`. Empty if there are no limits."""
    dependencies: Mapping[str, Sequence[Awaited]] = field(default_factory=dict)
    """By job id."""
    pacing: Pacing | None = None
    turnaround_s: int = 0
    epoch_s: int = 0
    until: int | None = None
    exact_causes: bool = False
    sizes: pd.DataFrame | None = None
    """A row for each valid size of each elastic job, with its `speedup` and `asked_gpus`."""
    resize_keeps_work: bool = True


class Outcome(NamedTuple):
    tables: dict[str, pd.DataFrame]
    end: int
    rejected: dict[str, int]
    """How many jobs were rejected, by reason."""
    lapsed: Sequence[int] = ()
    """The rows of the jobs that were never submitted."""
    displaced: int = 0
    """How many attempts a Displace has evicted."""
    had_oracle: bool = False
    """Whether a policy was told true durations at any time."""
    columns_read: Sequence[str] = ()
    """The extra columns of the trace that a policy asked for."""
