"""The keys that only a forecast has."""

from collections.abc import Mapping
from typing import Any, Self

from sim.config import presets
from sim.model.errors import InputError
from sim.model.schema import FLAG, PERIOD, TEXT, Group, declared, group_of, key, real, whole

FEWEST_FORKS = 9
"""The earliest and latest of nine draws hold a tenth one 80% of the time."""


class JobKeys(Group):
    gpus: int | None = key(None, whole(1, 10**6), "Ask about a new job of this many GPUs.")
    time_limit_s: int | None = key(None, PERIOD, "Its time limit. Null: its partition's default.")
    user: str | None = key(None, TEXT, "Who would submit it.")
    account: str | None = key(None, TEXT, "Its account. Null: that of the user's latest job.")
    partition: str | None = key(None, TEXT, "Its partition. Null: the site's default.")
    qos: str | None = key(None, TEXT, "Its QOS. Null: the user's commonest.")
    gpu_type: str | None = key(None, TEXT, "Its type of GPU. Null: any.")
    nodes: int | None = key(None, whole(1, 10**6), "Its nodes. Null: as few as will do.")
    cpus: int | None = key(None, whole(1, 10**9), "Over all its nodes. Null: the site's default.")
    memory_gb: float | None = key(None, real(0, 10**9), "Its memory in GiB, likewise.")

    def completed(self, prefix: str, given: Mapping[str, Any]) -> Self:
        if self.gpus is None and any(value is not None for value in given.values()):
            raise InputError(f"A new job needs {prefix}gpus.")
        return self


class ForecastKeys(Group):
    at: str | None = key(None, TEXT, "A moment of the trace: a date, or 14d. Null: its end.")
    forks: int | None = key(
        None, whole(FEWEST_FORKS, 10_000), "Futures to replay. Null: fewer for a longer queue."
    )
    exact: bool = key(False, FLAG, "Take no short cuts. It can be 100 times slower.")
    job: JobKeys = key({}, group_of(JobKeys), "A job that has not been submitted.")

    @classmethod
    def of(cls, dotted: Mapping[str, Any]) -> "ForecastKeys":
        nested: dict[str, Any] = {}
        for name, value in dotted.items():
            nested = presets.overlay(nested, presets.nested(name, value))
        return cls.parse("", nested)


def is_own(name: str) -> bool:
    return name.partition(".")[0] in declared(ForecastKeys)
