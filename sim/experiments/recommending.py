"""A sweep's recommendation: chosen, judged again on fresh copies, and listed with its harms."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from sim.analysis import choice, findings, intervals, seeds
from sim.analysis.objectives import Limit, Objective
from sim.config.cell import Cell
from sim.config.schema import MOST_REPLICATES
from sim.experiments.runner import Batch
from sim.experiments.sampling import Sampling
from sim.store.study import Recommendation, Study, Tables

_LEAST_FRESH = 3
"""Replicates that confirm a recommendation. With fewer, an interval is too wide to say anything."""
_OF_A_HARM = ["by", "group", "metric", "before", "after", "detectable"]


def with_recommendation(
    study: Study,
    batch: Batch,
    sampling: Sampling,
    aim: tuple[Objective, list[Limit]],
    progress: tuple[float, float],
) -> Study:
    paired = seeds.paired_study(study)
    chosen = choice.recommend(paired.tables, *aim, paired.incumbent)
    if chosen.cell is not None and not chosen.keeps_incumbent:
        settings = [chosen.cell, chosen.incumbent, *chosen.rivals]
        study, fresh = on_fresh_copies(study, batch, sampling, settings, progress)
        if fresh is None:
            chosen = replace(chosen, confirmed=False)
        else:
            chosen = choice.confirm(chosen, paired.tables, fresh, *aim)
    return with_choice(study, chosen, batch)


def on_fresh_copies(
    study: Study,
    batch: Batch,
    sampling: Sampling,
    settings: Sequence[str | None],
    progress: tuple[float, float],
) -> tuple[Study, Tables | None]:
    """Replay these settings anew. Their tables are None if the first of them fails."""
    count = max(study.replicates, _LEAST_FRESH)
    numbers = range(MOST_REPLICATES, MOST_REPLICATES + count)
    fresh = sampling.replay(cells_of(batch, sampling, settings), numbers, *progress)
    failed = [f"{label} failed on a fresh copy: {why}" for label, why in fresh.failures.items()]
    study = replace(study, general_warnings=[*study.general_warnings, *failed])
    if settings[0] in set(map(sampling.setting, fresh.failures)):
        return study, None
    tables = sampling.tables(fresh, first_replicate=numbers[0])
    paired = seeds.paired_tables(tables, has_seeds=sampling.has_seeds)
    return replace(study, confirmation=tables.results), paired


def with_choice(study: Study, chosen: Recommendation, batch: Batch) -> Study:
    """The study with this choice among its paired cells, and with the choice's harms."""
    chosen = _with_price(chosen, seeds.paired_study(study))
    return replace(study, recommendation=seeds.unpaired(chosen, list(batch.cells)))


def cells_of(batch: Batch, sampling: Sampling, settings: Collection[str | None]) -> list[Cell]:
    return [cell for label, cell in batch.cells.items() if sampling.setting(label) in settings]


def _with_price(chosen: Recommendation, study: Study) -> Recommendation:
    """Add what gets worse than under the first cell, and whether the queue keeps growing."""
    chosen = replace(chosen, saturated=chosen.cell in (study.saturated or ()))
    if chosen.cell in (None, study.baseline):
        return chosen
    changes = intervals.all_paired(study.tables.of_cells([study.baseline, str(chosen.cell)]))
    return replace(chosen, worse=findings.harms(changes)[_OF_A_HARM].to_dict("records"))
