"""A sweep whose objective is a key: replays only the cells that a bisection asks for."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from sim.analysis import choice, search, seeds
from sim.analysis.objectives import Limit
from sim.analysis.search import Standing
from sim.config.cell import Cell
from sim.config.combination import spelled
from sim.config.search import ADDED_NODES, Goal, with_other_policies
from sim.experiments import recommending
from sim.experiments.runner import Batch
from sim.experiments.sampling import Sampling
from sim.model.units import DAY, HOUR
from sim.store.study import Answer, Recommendation, Search, Study

Replay = Callable[[Sequence[Cell], float, float], Batch]
"""Replays cells, as the progress goes from one share to another."""
Line = list[tuple[Any, str]]
"""The cells that differ only in the key: each one's value and setting, the most wanted first."""

_COUNTS_OF_NODES = (ADDED_NODES, "cluster.nodes")
_NOT_CHOSEN = ("trace", "assume", "warmup", "until", "shake", "resample")
_HOURS_IN_A_YEAR = 365 * DAY // HOUR


class Searcher:
    """Searches the key's values once for each combination of the other keys that vary."""

    def __init__(
        self, goal: Goal, limits: list[Limit], cells: Sequence[Cell], sampling: Sampling
    ) -> None:
        self._goal, self._limits, self._sampling = goal, limits, sampling
        given, further = with_other_policies(cells, goal)
        self.cells = [*given, *further]
        self._lines: dict[tuple[tuple[str, str], ...], Line] = {}
        for value in goal.values:
            for cell in given:
                if goal.key in cell.varied and cell.varied[goal.key] == value:
                    line = self._lines.setdefault(self._other_keys(cell), [])
                    line += {(value, sampling.setting(cell.label))}.difference(line)
        on_lines = {setting for line in self._lines.values() for _, setting in line}
        settings = dict.fromkeys(sampling.setting(cell.label) for cell in self.cells)
        self._beside = [setting for setting in settings if setting not in on_lines]

    def _other_keys(self, cell: Cell) -> tuple[tuple[str, str], ...]:
        own = {**cell.varied, "policy": cell.policy_label or cell.varied["policy"]}
        return tuple((k, spelled(v)) for k, v in own.items() if k not in (self._goal.key, "seed"))

    def run(self, replay: Replay, end: float) -> Batch:
        """Replay round after round, until every bound has its neighbour replayed too."""
        batch, standings = Batch({}, {}, {}, {}), dict[str, Standing]()
        wanted = {self._sampling.setting(self.cells[0].label), *self._beside}
        rounds, done = math.ceil(math.log2(len(self._goal.values))) + 1, 0.0
        while wanted := wanted | self._next(standings):
            cells = [cell for cell in self.cells if self._sampling.setting(cell.label) in wanted]
            start, done, rounds = done, done + (end - done) / max(rounds, 2), rounds - 1
            batch = self._joined(batch, replay(cells, start, done))
            if len(set(map(self._sampling.setting, batch.results))) < 2 and batch.failures:
                raise next(iter(batch.failures.values()))  # there is nothing to search between
            standings, wanted = self._standings(batch), set()
        return batch

    def _joined(self, old: Batch, new: Batch) -> Batch:
        """Both batches, in the order of the grid. If one seed fails, its whole setting goes."""
        failures = old.failures | new.failures
        failed, results = set(map(self._sampling.setting, failures)), old.results | new.results
        cells = {
            cell.label: cell
            for cell in self.cells
            if cell.label in results and self._sampling.setting(cell.label) not in failed
        }
        return Batch(cells, {label: results[label] for label in cells}, {}, failures)

    def _standings(self, batch: Batch) -> dict[str, Standing]:
        """A cell that failed, such as one too small for its quotas, does not keep the limits."""
        found = search.standings(seeds.paired_tables(self._sampling.tables(batch)), self._limits)
        return found | dict.fromkeys(map(self._sampling.setting, batch.failures), Standing.MISSES)

    def _next(self, standings: dict[str, Standing]) -> set[str]:
        return {
            line[at][1]
            for line in self._lines.values()
            for at in search.next_to_try(_seen(line, standings), len(line))
        }

    def completed(self, study: Study, batch: Batch, progress: tuple[float, float]) -> Study:
        """The study with the search's answers as its recommendation, tried on fresh copies."""
        paired, standings = seeds.paired_study(study), self._standings(batch)
        order = [self._sampling.setting(cell.label) for cell in self.cells]
        lines = sorted(self._lines.items(), key=lambda own: min(order.index(s) for _, s in own[1]))
        answers = [self._answer(dict(keys), line, standings, batch) for keys, line in lines]
        excesses = choice.excesses(paired.tables, self._limits)
        beside = [setting for setting in self._beside if setting in excesses]
        chosen = Recommendation(
            str(self._goal),
            list(map(str, self._limits)),
            {cell: list(own) for cell, own in excesses.items() if own},
            interval=paired.basis.interval,
            incumbent=paired.incumbent,
            search=Search(self._goal.key, self._goal.values, answers, beside),
        )
        rivals = [own for own in answers if _work(own) == _work(answers[0])]
        is_a_purchase = self._goal.is_least and self._goal.key == ADDED_NODES
        if is_a_purchase and paired.incumbent in beside and paired.incumbent not in chosen.misses:
            chosen = replace(chosen, cell=paired.incumbent)  # the site needs nothing
        elif kept := [own for own in rivals if own.value is not None]:
            best = min(kept, key=lambda own: self._goal.values.index(own.value))
            cell = best.cell_at(best.value)
            calls = choice.close_calls(paired.tables, self._limits, cell)
            chosen = replace(chosen, cell=cell, close_calls=calls)
            study, fresh = recommending.on_fresh_copies(
                study, batch, self._sampling, [cell], progress
            )
            missed = list(choice.excesses(fresh, self._limits)[cell]) if fresh else []
            chosen = replace(chosen, confirmed=bool(fresh) and not missed, fresh_misses=missed)
        else:
            tried = [cell for own in rivals for cell in reversed(own.cells)] or list(excesses)
            chosen = replace(chosen, nearest=min(tried, key=lambda c: sum(excesses[c].values())))
        return recommending.with_choice(study, chosen, batch)

    def _answer(
        self, setting: dict[str, str], line: Line, standings: dict[str, Standing], batch: Batch
    ) -> Answer:
        seen = _seen(line, standings)
        labels = {self._sampling.setting(label): label for label in batch.cells}
        tried = [line[at] for at in sorted(seen) if line[at][1] in labels]
        hopeful, value, safe = (None if at is None else line[at][0] for at in search.bounds(seen))
        return Answer(
            setting=setting,
            value=value,
            hopeful=hopeful,
            safe=safe,
            tried=[own for own, _ in tried],
            cells=[cell for _, cell in tried],
            failed=[line[at][0] for at in sorted(seen) if line[at][1] not in labels],
            violations=[line[at][0] for at in search.violations(seen)],
            **self._prices([labels[cell] for _, cell in tried], batch),
        )

    def _prices(self, labels: list[str], batch: Batch) -> dict[str, Any]:
        """What one node costs to buy, and what a year of its GPU-hours does."""
        if self._goal.key not in _COUNTS_OF_NODES or not labels:
            return {}
        config = max(
            (batch.cells[label].config for label in labels), key=lambda own: own.cluster.add.nodes
        )
        cluster, is_added = config.cluster, self._goal.key == ADDED_NODES
        gpus = cluster.addition.new.node.gpus if is_added and cluster.addition else None
        gpus = gpus or cluster.gpus_per_node
        return {
            "node_price": cluster.add.price if is_added else None,
            "node_year_price": config.price and config.price * gpus * _HOURS_IN_A_YEAR,
        }


def _seen(line: Line, standings: dict[str, Standing]) -> search.Seen:
    return {at: standings[setting] for at, (_, setting) in enumerate(line) if setting in standings}


def _work(answer: Answer) -> dict[str, str]:
    """The keys of a line that an operator does not choose. Only lines that share them compete."""
    return {key: own for key, own in answer.setting.items() if key.split(".")[0] in _NOT_CHOSEN}
