"""Which copies of the trace a study's cells replay, and so what its intervals cover."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sim.analysis import seeds
from sim.config.cell import Cell
from sim.experiments.runner import Batch, Copies, Runner
from sim.experiments.task import Task
from sim.store.study import PERIOD, TIMING, USERS, Basis, Tables, split_seed


class Sampling(NamedTuple):
    """What all the replays of one study share, including those that confirm or question it."""

    runner: Runner
    memory_s: int
    """The longest window of the policies, which sets the warm-up."""
    interval: str
    is_generated: bool
    has_seeds: bool
    """Whether the grid has several seeds of each setting."""

    @classmethod
    def of(cls, kind: str, cells: Sequence[Cell], runner: Runner, memory_s: int) -> "Sampling":
        config = cells[0].config
        interval = config.interval if kind in ("compare", "sweep") else TIMING
        return cls(
            runner,
            memory_s,
            USERS if config.resample == "users" and config.replicates > 1 else interval,
            is_generated=all(map(runner.generates, cells)),
            has_seeds=seeds.are_paired(cell.label for cell in cells),
        )

    @property
    def is_made_anew(self) -> bool:
        """Whether a user's function makes a trace for each replicate."""
        return self.interval == PERIOD and self.is_generated and callable(self.runner.given)

    def setting(self, label: str) -> str:
        """The label of a cell once the cells are paired by seed."""
        return split_seed(label)[0] if self.has_seeds else label

    def tasks(self, cell: Cell, numbers: Copies, *, alone: bool = False) -> Iterator[Task]:
        redraw = self.interval == PERIOD and self.is_generated and not self.has_seeds
        redraw = redraw or self.is_made_anew
        return self.runner.tasks(cell, numbers, self.memory_s, alone=alone, redraw=redraw)

    def replay(self, cells: Sequence[Cell], numbers: Copies, start: float, end: float) -> Batch:
        """Replay the cells for their metrics alone, as the progress goes from `start` to `end`."""
        tasks = [task for cell in cells for task in self.tasks(cell, numbers)]
        return self.runner.run(tasks, start, end)

    def tables(self, batch: Batch, first_replicate: int = 0) -> Tables:
        return batch.tables(first_replicate=first_replicate)._replace(basis=self._basis(batch))

    def _basis(self, batch: Batch) -> Basis:
        if self.interval != PERIOD:
            return Basis(self.interval)
        if self.is_generated and (self.has_seeds or len(next(iter(batch.results.values()))) > 1):
            return Basis(PERIOD)
        blocks = batch.blocks()
        return Basis(TIMING, too_short=True) if blocks is None else Basis(PERIOD, blocks)
