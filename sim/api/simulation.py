"""A replay that Python code can pause, look into, fork and add jobs to."""

import math
from collections.abc import Iterable, Mapping
from copy import copy, deepcopy
from dataclasses import asdict, replace
from time import process_time
from typing import Any, TypeAlias

import pandas as pd

from sim.analysis import user_metrics
from sim.api.keywords import entry_point, read_keywords
from sim.api.traces import Trace, trace_keys
from sim.config.cell import Cell
from sim.config.policy_choice import PolicyChoice, choose_policy
from sim.engine.arrivals import NEVER
from sim.engine.replay import Replay
from sim.experiments.replaying import measured, run_of, scenarios_of, setup_of
from sim.model import keys
from sim.model.errors import InputError, warn
from sim.model.policy_rules import PolicyRules
from sim.model.units import LONGEST
from sim.model.workload import extra_names
from sim.policies.base import Policy
from sim.policies.recorded import Recorded
from sim.policies.view import View
from sim.scenario.additions import add_jobs, read_rows
from sim.scenario.workloads import load_workload
from sim.store.run import Run

Rows: TypeAlias = pd.DataFrame | Iterable[Mapping[str, Any]] | Mapping[str, Any]


class Simulation:
    """One replay, paused before its first event. It takes the arguments of `sim.simulate`."""

    def __init__(
        self, trace: Trace = None, policy: PolicyChoice | None = None, **settings: Any
    ) -> None:
        self._cell, workload = _cell_of(trace, policy, **settings)
        config = _checked(self._cell).config
        self._workload = workload or load_workload(config.trace, config.seed)
        # Where users game the policy, there is a second scenario and replay, in which none does.
        self._scenarios = scenarios_of(self._cell, self._workload, self._cell.memory_s())
        self._replays = [
            Replay(setup_of(config, scenario), self._cell.new_policy, self._cell.label, True)
            for scenario in self._scenarios
        ]
        self._earlier_policies: tuple[str, ...] = ()
        self._cpu_s = 0.0

    def __repr__(self) -> str:
        counts = f"{len(self.view.running):,} running, {len(self.view.queue):,} waiting"
        return f"<Simulation under {self._cell.label} at {self.now:,} s: {counts}>"

    @property
    def now(self) -> int:
        """The time, in seconds from the trace's first submission."""
        return self.view.now

    @property
    def view(self) -> View:
        """The queue, the running jobs and the free GPUs, as a policy sees them."""
        return self._replays[0].view

    @property
    def policy(self) -> Policy:
        """The object that decides, with all that it has learnt. It may be changed between steps."""
        return self._replays[0].policy

    def step(self) -> bool:
        """Carry out all that happens at the next instant. Returns False if nothing was left."""
        return self._advance(NEVER, 1)

    def run(self, until: float | None = None) -> "Simulation":
        """Run to the end, or up to and including a time in seconds. Returns this simulation."""
        last = NEVER if until is None else keys.number("until", until, self.now, 2 * LONGEST)
        self._advance(math.floor(last), NEVER)
        return self

    def _advance(self, until: int, instants: int) -> bool:
        began = process_time()
        stepped = self._replays[0].advance(until, instants)
        self._cpu_s += process_time() - began
        return stepped

    def _in_step(self) -> list[Replay]:
        """The replays, once any second one has caught up with the first."""
        first, *others = self._replays
        for other in others if first.passed >= 0 else ():
            other.advance(first.passed)
        return self._replays

    def fork(self, policy: PolicyChoice | None = None) -> "Simulation":
        """A copy that goes on independently; with `policy`, under that policy from now on."""
        fork = copy(self)
        fork._replays = [replay.copy(with_policy=policy is None) for replay in self._in_step()]
        if policy is not None:
            fork._cell = cell = _checked(self._cell.with_policy(choose_policy(policy)))
            for replay in fork._replays:
                replay.set_policy(cell.new_policy, cell.label)
            if self._replays[0].passed >= 0:
                fork._earlier_policies += (f"{self._cell.label} until {self.now:,} s",)
        return fork

    def submit(self, rows: Rows) -> None:
        """Add jobs, in native columns. `submit` is in seconds, and by default just after now."""
        if not isinstance(rows, pd.DataFrame):
            rows = pd.DataFrame([rows] if isinstance(rows, Mapping) else list(rows))
        if not len(rows):
            return
        taken = pd.concat([scenario.jobs.job_id for scenario in self._scenarios]).drop_duplicates()
        extra = extra_names(self._workload.jobs).values()
        added = read_rows(rows, self.now, self._replays[0].passed + 1, taken, extra)
        longer = [add_jobs(scenario, added, self._cell.config) for scenario in self._scenarios]
        for replay, (scenario, first_row) in zip(self._in_step(), longer, strict=True):
            replay.add_jobs(setup_of(self._cell.config, scenario), first_row)
        self._scenarios = [scenario for scenario, _ in longer]

    def result(self) -> Run:
        """The run so far, in which jobs that are not over are unfinished. Nothing is changed."""
        first, *others = self._in_step()
        if not first.live:
            others = [other.copy() for other in others]
            for other in others:
                other.advance()
        scenarios = [replace(own, notes=deepcopy(own.notes)) for own in self._scenarios]
        if self._earlier_policies:
            before = ", then ".join(self._earlier_policies)
            scenarios[0].notes.assume("policy", f"The policy was {before}. Then this took over.")
        runs = []
        for replay, scenario in zip([first, *others], scenarios, strict=True):
            outcome, policy = replay.copy(with_policy=False).finish(), replay.policy
            runs.append(run_of(self._cell, self._workload, scenario, policy, outcome, self._cpu_s))
        if self._earlier_policies:  # no one policy's rules explain the whole run
            runs[0].info["policy_rules"] = asdict(PolicyRules())
        run = measured(runs, scenarios[0], self._cell).run
        run = user_metrics.add_to(run, self._cell.metric_functions())
        warn(run.info["warnings"])
        return run


@entry_point
def _cell_of(trace: Trace = None, policy: Any = None, **settings: Any) -> tuple[Cell, Any]:
    keywords = read_keywords(*trace_keys(trace), {"replicates": 1} | settings)
    cell, *others = keywords.cells({} if policy is None else {"policy": [choose_policy(policy)]})
    if others or cell.config.replicates > 1 or cell.config.out:
        raise InputError("A Simulation is one replay of one scenario, and writes nothing to out.")
    return cell, keywords.workload


def _checked(cell: Cell) -> Cell:
    if isinstance(cell.new_policy(), Recorded):
        raise InputError("policy=recorded decides nothing, so it cannot be stepped or forked.")
    return cell
