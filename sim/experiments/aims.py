"""The `objective` and `require` keys, checked before anything long is replayed."""

from collections.abc import Iterable
from typing import NamedTuple

from sim.analysis import metrics, objectives
from sim.config.cell import Cell
from sim.model.errors import InputError


class Aim(NamedTuple):
    objective: objectives.Objective
    limits: list[objectives.Limit]


def aim_of(cell: Cell) -> Aim | None:
    limits = objectives.parse_limits("require", cell.config.require)
    if cell.config.objective is None:
        if limits:
            raise InputError("require needs an objective, like objective=wait_p90_s.")
        return None
    objective = objectives.parse_objective(cell.config.objective)
    check_names("objective", [objective.measure], cell)
    check_names("require", [limit.measure for limit in limits], cell)
    if not objective.worse:
        name = objective.measure
        raise InputError(f"Say which way {name} is better: objective=min:{name} or max:{name}.")
    return Aim(objective, limits)


def check_names(key: str, measures: Iterable[objectives.Measure], cell: Cell) -> None:
    for measure in measures:
        measure.check(key, metrics.NAMES, priced=cell.config.price is not None)
