"""What `validate` holds a replay against: the trace's own record, or a series of queue lengths."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from sim.analysis import queue_agreement
from sim.config.cell import Cell
from sim.config.policy_choice import choose_policy
from sim.experiments import inferring
from sim.experiments.inferring import Learned
from sim.experiments.runner import Runner
from sim.io.encoding import collect_warnings
from sim.model.errors import InputError
from sim.model.trace_options import TraceOptions
from sim.model.units import counted
from sim.policies.recorded import NAME, Recorded
from sim.scenario import recorded
from sim.sites.queue_lengths import read_queue_lengths
from sim.store.study import Study


class Validation(NamedTuple):
    cells: Sequence[Cell]
    """The record, unless a queue stands in for it, and then the replay."""
    learned: Learned | None
    queue: pd.DataFrame | None
    warnings: list[str]

    @classmethod
    def of(cls, cell: Cell, runner: Runner) -> "Validation":
        config, workload = cell.config, runner.workload(cell)
        if isinstance(cell.new_policy(), Recorded):
            raise InputError(
                "validate needs the policy that the site ran, to hold against the record."
            )
        learned = inferring.learn(cell, runner) if config.infer else None
        cell = learned.cell() if learned else cell
        if config.recorded_queue is None:
            recorded.check(config, workload)
            return cls([cell.with_policy(choose_policy(NAME)), cell], learned, None, [])
        recorded.check_unchanged(config)
        options = config.trace if isinstance(config.trace, TraceOptions) else TraceOptions()
        with collect_warnings([]) as warnings:
            queue, blank = read_queue_lengths(config.recorded_queue, workload.source, options)
        warnings += [f"Left out {counted(blank, 'sample')} of the queue without a value."] * bool(
            blank
        )
        return cls([cell], learned, queue, warnings)

    def completed(self, study: Study) -> Study:
        """The study, with the recorded queue beside the replay's."""
        if self.queue is None:
            return study
        samples = queue_agreement.beside(self.queue, study.first)
        if len(samples) < 2:
            raise InputError(
                f"recorded_queue has {counted(len(samples), 'sample')} within the measured span of "
                "the trace. Check that both cover the same dates, in the same time zone."
            )
        return replace(
            study, queue=samples, general_warnings=[*study.general_warnings, *self.warnings]
        )
