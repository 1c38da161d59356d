"""The `objective` and `require` keys, checked before anything is replayed."""

from sim.analysis import metrics
from sim.analysis.objectives import Limit, Measure, Objective, parse_limits, parse_objective
from sim.config.schema import Config
from sim.model.errors import InputError


def objective_of(config: Config) -> Objective | None:
    if config.objective is None:
        if parse_limits("require", config.require):
            raise InputError("require needs an objective, like objective=wait_p90_s.")
        return None
    objective = parse_objective(config.objective)
    _check_name("objective", name := objective.measure, config)
    if not objective.worse:
        raise InputError(f"Say which way {name} is better: objective=min:{name} or max:{name}.")
    return objective


def limits_of(config: Config) -> list[Limit]:
    limits = parse_limits("require", config.require)
    for limit in limits:
        _check_name("require", limit.measure, config)
    return limits


def _check_name(key: str, measure: Measure, config: Config) -> None:
    measure.check(key, [*metrics.NAMES, *config.metrics], priced=config.price is not None)
