"""The run tables that describe what was replayed, so that a stored run explains itself."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import pandas as pd

from sim.model.accounts import Accounts
from sim.model.cluster import Cluster
from sim.network import profiles
from sim.network.profiles import Profile
from sim.scenario.build import Scenario
from sim.scenario.dependencies import as_text
from sim.scenario.requests import BLANKS
from sim.store.tables import SCHEMAS, conform, empty, padded


def scenario_tables(
    scenario: Scenario, end: int, known: tuple[Profile, ...]
) -> dict[str, pd.DataFrame]:
    resets = cache(lambda next_reset: tuple(_until(end, next_reset)))
    claims = [
        (number, option.partition, *limit[:-2], resets(limit.next_reset), *rest)
        for number, options in enumerate(scenario.limits.in_force())
        for option in options
        for limit, *rest in option.claims
    ]
    classes = scenario.limits.in_force()
    dated = {
        own.limit[:2]: own.limit
        for options in classes
        for option in options
        for own in option.claims
        if own.limit.changes
    }
    changes = [
        (*names, time, most)
        for names, limit in dated.items()
        for time, most in limit.changes
        if time <= end
    ]
    return {
        "gaming": empty("gaming"),
        "guests": empty("guests"),
        "accounts": _accounts_table(scenario.accounts),
        "requests": _requests_table(scenario, known),
        "sizes": empty("sizes") if scenario.sizes is None else padded("sizes", scenario.sizes),
        "limits": _table("limits", claims),
        "limit_changes": _table("limit_changes", changes),
        "capacity": _table(
            "capacity", scenario.in_service or [(*own, 0) for own in scenario.repairs.capacity]
        ),
        "calendar": _table("calendar", list(scenario.repairs.windows)),
    }


def _until(end: int, next_reset: Callable[[int], int] | None) -> Iterator[int]:
    time = 0
    while next_reset and (time := next_reset(time)) <= end:
        yield time


def node_resources(cluster: Cluster) -> dict[str, list[Any]]:
    """For each resource that some node declares, what each node has of it."""
    names = ("cpus", "memory_mb", "gpu_type", "gpu_types", "shards_per_gpu")
    found = {name: [getattr(node, name) for node in cluster.every_node] for name in names}
    found["gpu_types"] = list(map(dict, found["gpu_types"]))
    found["partitions"] = [sorted(node.partitions) for node in cluster.every_node]
    return {name: values for name, values in found.items() if any(values)}


def _table(name: str, rows: list[Any]) -> pd.DataFrame:
    return conform(name, pd.DataFrame(rows, columns=list(SCHEMAS[name]))) if rows else empty(name)


def _requests_table(scenario: Scenario, known: tuple[Profile, ...]) -> pd.DataFrame:
    models = [name for name in scenario.jobs.model.dropna().unique() if profiles.find(known, name)]
    jobs = scenario.jobs
    named = models or any((jobs[name] != "").any() for name in ("qos", "partition", "gpu_type"))
    if not (named or scenario.repairs.windows or {"limit_class", *BLANKS} & set(jobs)):
        return empty("requests")
    blanks = {
        name: blank for name, blank in (BLANKS | {"limit_class": 0}).items() if name not in jobs
    }
    blanks["model"] = jobs.model.where(jobs.model.isin(models), "")
    if "awaits" in jobs:
        blanks["after"] = jobs.awaits.map(as_text).where(jobs.part_of.isna(), "")
    return conform("requests", jobs.assign(**blanks))


def _accounts_table(accounts: Accounts) -> pd.DataFrame:
    rows = []
    for since in [0, *accounts.change_times()]:
        shares = accounts.shares(since)
        rows += [
            (own.path, since, own.weight_at(since), shares[own.path], own.quota, own.usage_gpu_s)
            for own in accounts
        ]
    return _table("accounts", rows)
