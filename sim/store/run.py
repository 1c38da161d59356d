"""The record of one replay."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pandas as pd

from sim.store.tables import empty


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Run:
    """One replay's tables, settings and metrics, as in a run folder. `info` is run.json."""

    jobs: pd.DataFrame
    attempts: pd.DataFrame
    waits: pd.DataFrame
    causes: pd.DataFrame
    supply: pd.DataFrame
    reservations: pd.DataFrame
    outages: pd.DataFrame
    offline: pd.DataFrame
    gaming: pd.DataFrame
    guests: pd.DataFrame
    accounts: pd.DataFrame
    requests: pd.DataFrame = field(default_factory=partial(empty, "requests"))
    sizes: pd.DataFrame = field(default_factory=partial(empty, "sizes"))
    limits: pd.DataFrame = field(default_factory=partial(empty, "limits"))
    limit_changes: pd.DataFrame = field(default_factory=partial(empty, "limit_changes"))
    capacity: pd.DataFrame = field(default_factory=partial(empty, "capacity"))
    calendar: pd.DataFrame = field(default_factory=partial(empty, "calendar"))
    info: dict[str, Any]
    config: dict[str, Any]
    metrics: dict[str, float] = field(default_factory=dict)

    @property
    def is_recorded(self) -> bool:
        """Whether it is a trace's own history, which has no causes, placements or losses."""
        return bool(self.info.get("recorded"))

    @property
    def has_feedback(self) -> bool:
        """Whether submissions followed the schedule."""
        assume = self.config["assume"]
        return bool(
            assume.get("closed_loop")
            or assume.get("backlog")
            or self.info["trace"].get("has_sweeps")
        )

    def __repr__(self) -> str:
        trace = self.info["trace"]["name"]
        return f"<Run of {len(self.jobs):,} jobs from {trace} under {self.info['policy']}>"
