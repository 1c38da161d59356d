"""The `trace` keys of the generated workloads."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Self

from sim.model import keys
from sim.model.accounts import MAX_DEPTH, lineage
from sim.model.errors import InputError
from sim.model.schema import DURATION, PERIOD, Group, Kind, by_name, group_of, key, real, whole
from sim.model.trace_options import DEMAND, DEMAND_BY, LOAD
from sim.model.units import HOUR

USUAL_BACKLOG = 2.5


def _list_of(kind: Kind) -> Kind:
    def read(name: str, value: object) -> tuple[Any, ...]:
        if not (items := keys.listed(value)):
            raise InputError(f"{name} is empty. Write a list like [1,8].")
        return tuple(kind.read(name, item) for item in items)

    return Kind(read, f"a list, {kind.wording}")


def _teams(name: str, value: object) -> dict[str, float]:
    weights: dict[str, float] = by_name(real(0.000001, 10**9)).read(name, value)
    if not weights:
        raise InputError(f"{name} is empty. Write it like {{vision:3,speech:1}}.")
    for team in weights:
        parts = team.split("/")
        if len(parts) > MAX_DEPTH or any(not part or part != part.strip() for part in parts):
            raise InputError(f"{name}: '{team}' is not a name, or a path like language/data.")
        for above in filter(weights.__contains__, lineage(team)[:-1]):
            raise InputError(
                f"{name} has {above}, and {team} below it. List only the lowest teams."
            )
    return weights


class GeneratorKeys(Group):
    gpus: int = key(1024, whole(1, 200_000), "Generated: the cluster that demand is sized for.")
    span_s: int = key("8w", PERIOD, "Generated: the time over which jobs arrive.")
    load: float | None = LOAD
    demand: float = DEMAND
    demand_by: Mapping[str, float] = DEMAND_BY

    def completed(self, prefix: str, given: Mapping[str, Any]) -> Self:
        if self.gpus * self.span_s > 2 * 10**8 * HOUR:
            raise InputError("trace.gpus x trace.span is over 200 million GPU-hours. Lower either.")
        return self


class LabKeys(GeneratorKeys):
    users: int = key(150, whole(1, 100_000), "Generated: the number of researchers.")


class JobMix(Group):
    """The sizes and durations of one kind of work."""

    gpus: tuple[int, ...] = key([1], _list_of(whole(1, 10**6)), "The sizes of jobs.")
    odds: tuple[float, ...] | None = key(
        None, _list_of(real(0.000001, 10**9)), "How common each size is. Null: equally."
    )
    duration_s: int = key("1h", PERIOD, "The median duration.")
    spread: float = key(1, real(0, 3), "The standard deviation of its logarithm.")
    longest_s: int = key("7d", PERIOD, "Longer durations are cut to this.")

    def completed(self, prefix: str, given: Mapping[str, Any]) -> Self:
        if self.odds and len(self.odds) != len(self.gpus):
            raise InputError(
                f"{prefix}odds has {len(self.odds)} values, and {prefix}gpus has {len(self.gpus)}. "
                f"Give one for each size, or {prefix}odds=null."
            )
        return self


class DailyWork(JobMix):
    rate: float = key(0, real(0, 1000), "Jobs a day, for each GPU of the cluster.")


class Sweeps(JobMix):
    width: int = key(48, whole(1, 10**6), "About how many GPUs a sweep asks for.")
    think_s: int = key("2h", DURATION, "The mean time from one's end to its owner's next.")


_DAILY = partial(key, {}, group_of(DailyWork))


class BacklogKeys(GeneratorKeys):
    """Teams that each keep a backlog of sweeps. The preset `ai2` has the fitted values."""

    users: int | None = key(None, whole(1, 100_000), "Null: one for every 7 GPUs.")
    backlog: float | None = key(
        None,
        real(0.01, 20),
        f"ai2: demand over capacity. Null: assume.backlog, or {USUAL_BACKLOG}.",
    )
    teams: Mapping[str, float] | None = key(
        None, Kind(_teams, "by name", is_open=True), "ai2: each team's weight. Null: the lab's 15."
    )
    appetites: Mapping[str, float] = key(
        {}, by_name(real(0, 1000)), "ai2: how much a team wants for its weight. Others are drawn."
    )
    appetite_spread: float = key(0.35, real(0, 3), "ai2: the spread of those that are drawn.")
    sweeps: Sweeps = key({}, group_of(Sweeps), "ai2: batches of jobs, each after its owner's last.")
    small: DailyWork = _DAILY("ai2: single batch jobs.")
    debug: DailyWork = _DAILY("ai2: quick trials, which ask for protection only that long.")
    interactive: DailyWork = _DAILY("ai2: sessions.")

    def completed(self, prefix: str, given: Mapping[str, Any]) -> Self:
        if self.load is not None:
            raise InputError("trace.load does not apply to a backlog of sweeps. Set trace.backlog.")
        if self.demand != 1 or self.demand_by:
            raise InputError(
                "trace.demand and trace.demand_by do not apply to a backlog of sweeps, whose teams "
                "submit as fast as they are served. Set trace.backlog, or trace.appetites for one."
            )
        return super().completed(prefix, given)
