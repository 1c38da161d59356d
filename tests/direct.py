"""Replays for tests of the engine and the policies, without readers, studies or metrics."""

from functools import cached_property

import pandas as pd

from sim.analysis.audit import broken_rules
from sim.api.keywords import read_keywords
from sim.config.policy_choice import choose_policy
from sim.engine import replay as engine
from sim.experiments import replaying
from sim.model.workload import COLUMNS, USUAL_COLUMNS, Source, Workload
from tests import support


class Replayed:
    """A run's tables. Its `metrics` and `info` are worked out only if a test asks for them."""

    def __init__(self, runs, scenario, cell):
        self._made = (runs, scenario, cell)

    @cached_property
    def run(self):
        return replaying.measured(*self._made).run

    def __getattr__(self, name):
        late = name in ("metrics", "info", "gaming", "guests")
        return getattr(self.run if late else self._made[0][0], name)


def workload_of(rows):
    """The rows as a reader would give them. Times are whole seconds."""
    rows = sorted(rows, key=lambda row: row["submit"])
    assert set().union(*rows) <= set(COLUMNS)
    names = [name for name in COLUMNS if name in set(USUAL_COLUMNS).union(*rows)]
    columns = {name: [row.get(name) for row in rows] for name in names}
    for name in ("submit", "eligible", "start"):
        columns[name] = [None if t is None else t - rows[0]["submit"] for t in columns[name]]
    columns["nodes"] = [
        row.get("nodes") and min(row["nodes"], row["gpus"] or row["nodes"]) for row in rows
    ]
    jobs = pd.DataFrame({name: pd.array(columns[name], COLUMNS[name]) for name in names})
    return Workload(jobs, Source("a DataFrame", "native", ""))


def replay(jobs, policy="fifo", *args, **settings):
    """As `support.replay`, to which it leaves whatever needs a reader."""
    times = ("submit", "time_limit")
    if not isinstance(jobs, list) or any(
        type(j.get(t) or 0) is not int for j in jobs for t in times
    ):
        return support.replay(jobs, policy, *args, **settings)
    workload, runs = workload_of(jobs), []
    keywords = read_keywords({"file": None}, workload, support.plain_keys(*args, **settings))
    (cell,) = keywords.cells({"policy": [choose_policy(policy)]})
    scenarios = replaying.scenarios_of(cell, workload, cell.memory_s())
    for scenario in scenarios:
        made = cell.new_policy()
        outcome = engine.replay(replaying.setup_of(cell.config, scenario), made, cell.label)
        runs.append(replaying.run_of(cell, workload, scenario, made, outcome, 0.0))
        assert broken_rules(runs[-1]) == []
    return Replayed(runs, scenarios[0], cell)
