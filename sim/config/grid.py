"""From keys and their values to cells: one for each combination."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from sim.config import clusters, command, presets
from sim.config.cell import Cell, as_plain
from sim.config.policy_choice import Picked, pick
from sim.config.scenario_file import ScenarioFile, read_scenario
from sim.io.encoding import collect_warnings
from sim.model import keys
from sim.model.errors import InputError, suggest

Overrides = Mapping[str, Sequence[Any]]
"""The values of each key: several where it varies."""
Composer = Callable[[Mapping[str, str]], dict[str, Any]]
"""From each group's preset to a configuration. A plug-in's group is left out of both."""

MAX_COMPARED = 64
OF_THE_STUDY = (
    *("out", "report", "figures", "csv", "workers", "cache", "max_replays"),
    *("replicates", "objective", "require"),
)
"""Keys that have one value for all cells, and change no replay."""
_PAIRED = ("seed", "shake", "resample", "warmup")
"""Keys that a sweep may vary, but a comparison may not."""
_OPEN_GROUPS = (
    "assume.profiles.",
    "cluster.catalog.",
    "cluster.degraded_links.",
    "cluster.measured.",
    "trace.columns.",
)
"""Where users add names of their own."""


def from_presets(groups: Mapping[str, str]) -> dict[str, Any]:
    chosen = {group: presets.preset(group, name) for group, name in groups.items()}
    return chosen | presets.top_level()


class Composed(NamedTuple):
    config: dict[str, Any]
    policy: Picked
    applied: set[str]
    """Those of the given keys that this configuration has."""


class Grid:
    """Composes cells. In rising order of say: presets, a scenario, and the keys that were given."""

    def __init__(self, compose: Composer = from_presets, *, generated: bool = False) -> None:
        """`generated` says that a table of jobs, given in place of a file, came from the lab."""
        self._compose, self._generated = compose, generated
        self._composed: dict[tuple[str, ...], dict[str, Any]] = {}
        self._scenarios: dict[str, ScenarioFile] = {}
        self._policies: dict[str, Picked] = {}
        self._known: dict[str, None] = {}

    def cells(self, overrides: Overrides, *, sweep: bool = False) -> list[Cell]:
        """A key applies to the cells that have it, and a cell that repeats another is dropped."""
        overrides = dict(overrides)
        if "policy._target_" in overrides:
            overrides["policy"] = overrides.pop("policy._target_")
        shared = OF_THE_STUDY if sweep else OF_THE_STUDY + _PAIRED
        varied = [key for key, values in overrides.items() if len(values) > 1]
        for key in set(varied) & set(shared):
            raise InputError(f"{key} takes one value: everything that is compared shares it.")
        _refuse_too_many(overrides, sweep)
        choices = [
            dict(zip(overrides, values, strict=True))
            for values in itertools.product(*overrides.values())
        ]
        with collect_warnings([]) as warnings:
            composed = [self.compose(chosen) for chosen in choices]
        self.refuse_unknown(overrides, {key for one in composed for key in one.applied})
        cells: dict[str, Cell] = {}
        for chosen, one in zip(choices, composed, strict=True):
            differing = {key: chosen[key] for key in varied if key in one.applied}
            cell = self._labelled(one, differing, overrides, cells)
            cells.setdefault(cell.label, cell)
        for key in set(shared) - set(varied):
            if len({str(cell.config[key]) for cell in cells.values()}) > 1:
                raise InputError(f"The scenarios differ in {key}, which they must share. Give it.")
        arguments = command.arguments(overrides)
        return [replace(cell, arguments=arguments, warnings=warnings[:]) for cell in cells.values()]

    def compose(self, chosen: Mapping[str, Any]) -> Composed:
        """Keys that the configuration does not have are left out."""
        beneath = self._beneath(chosen)
        groups = self._groups(beneath | dict(chosen), chosen)
        policy = self._policy(chosen.get("policy", beneath.get("policy", groups["policy"])))
        config = self._presets(groups, policy)
        known = dict(_dotted(config))
        self._known |= dict.fromkeys(known)

        def has(key: str) -> bool:
            return _has(known, key) and not (policy.is_built and key.startswith("policy."))

        own = {f"policy.{key}": value for key, value in policy.changes.items()}
        under = _nest({key: value for key, value in beneath.items() if has(key)})
        over = _nest(own | {key: value for key, value in chosen.items() if has(key)})
        explicit = presets.overlay(under, over)
        if "cluster.file" in chosen:  # the file's values then outrank the scenario's
            base = presets.overlay(config["cluster"], under.get("cluster", {}))
            cluster = clusters.resolve(base, over["cluster"])
        else:
            cluster = clusters.resolve(config["cluster"], explicit.get("cluster", {}))
        config = presets.overlay(config, explicit) | {"cluster": cluster}
        return Composed(config, policy, set(filter(has, chosen)))

    def refuse_unknown(self, given: Iterable[str], applied: Collection[str]) -> None:
        for key in given:
            if key not in applied:
                raise InputError(self._why_unknown(key))

    def _why_unknown(self, key: str) -> str:
        if key in self._known:
            return f"{key} cannot be set on a policy that is already built. Pass its class."
        if owner := _owner(key):
            return f"{key} does not apply here. It belongs to {owner}."
        same_ending = [other for other in self._known if other.endswith(f".{key}")]
        hint = f"Did you mean {same_ending[0]}?" if same_ending else suggest(key, self._known)
        return f"Unknown key {key}. {hint if 'mean' in hint else 'See --keys for a list.'}"

    def _beneath(self, chosen: Mapping[str, Any]) -> dict[str, Any]:
        if chosen.get("scenario") is None:
            return {}
        values = self._scenario(chosen["scenario"]).keys
        if str(chosen.get("policy")).endswith((".yaml", ".yml")):  # it has keys of its own
            return {key: value for key, value in values.items() if not key.startswith("policy.")}
        return values

    def _scenario(self, name: object) -> ScenarioFile:
        """Checked by itself, so that a key that the command makes idle is no error."""
        if str(name) not in self._scenarios:
            file = read_scenario(name)
            try:
                applied = self.compose(file.keys).applied
                self.refuse_unknown([key for key in file.keys if not _owner(key)], applied)
            except InputError as error:
                raise InputError(f"{file.path}: {error}") from error
            self._scenarios[str(name)] = file
        return self._scenarios[str(name)]

    def _policy(self, choice: Any) -> Picked:
        if isinstance(choice, Picked):
            return choice
        if str(choice) not in self._policies:
            self._policies[str(choice)] = pick(str(choice))
        return self._policies[str(choice)]

    def _groups(self, values: Mapping[str, Any], chosen: Mapping[str, Any]) -> dict[str, str]:
        has_trace = "trace.file" in values and ("trace.file" in chosen or "trace" not in chosen)
        groups = presets.default_choices(has_trace=has_trace and not self._generated)
        for group in presets.GROUPS:
            if group in values and group != "policy":
                name = str(values[group])
                if group in ("trace", "accounts", "cluster") and "." in name:
                    raise InputError(
                        f"{group}={name} is not a preset. For a file, write {group}.file={name}."
                    )
                groups[group] = keys.choice(group, name, presets.names(group))
        return groups | ({"trace": "file"} if has_trace and "trace" not in chosen else {})

    def _presets(self, groups: Mapping[str, str], policy: Picked) -> dict[str, Any]:
        names = {group: name for group, name in groups.items() if group != "policy"}
        if policy.preset:
            names["policy"] = policy.preset
        if (key := tuple(names.values())) not in self._composed:
            self._composed[key] = self._compose(names)
        config = self._composed[key]
        policy_keys = config["policy"] if policy.preset else policy.values
        return {group: config.get(group) for group in groups} | config | {"policy": policy_keys}

    def _labelled(
        self, one: Composed, varied: dict[str, Any], overrides: Overrides, earlier: dict[str, Cell]
    ) -> Cell:
        """A repeat of an earlier cell gets its label; a mere namesake does not."""
        among_policies = varied.pop("policy", None) is not None
        by_policy = among_policies or "scenario" not in varied
        if varied.get("scenario") is not None:
            varied["scenario"] = self._scenario_label(varied["scenario"], overrides["scenario"])
        before = [spelled(varied["scenario"])] if "scenario" in varied else []
        after = [
            f"{key.removeprefix('policy.')}={spelled(value)}"
            for key, value in varied.items()
            if key != "scenario"
        ]
        policy = one.policy
        label, name = " ".join([*before, *[policy.label] * by_policy, *after]), policy.name
        if label in earlier and earlier[label].config["policy"] != one.config["policy"]:
            label, name = " ".join([*before, policy.in_full, *after]), policy.in_full
        own = (policy.label if name == policy.name else name) if among_policies else None
        return Cell(label, one.config, {"policy": name, **as_plain(varied)}, policy.given, own)

    def _scenario_label(self, name: object, among: Sequence[Any]) -> str:
        names = {str(other) for other in among if other is not None}
        labels = Counter(self._scenario(other).label for other in names)
        label = self._scenario(name).label
        return label if labels[label] == 1 else str(name)


def _refuse_too_many(overrides: Overrides, sweep: bool) -> None:
    """Before anything is composed, which for a huge grid would itself take too long."""
    count = math.prod(map(len, overrides.values()))
    if not sweep and count > MAX_COMPARED:
        raise InputError(
            f"That is {count:,} combinations. A comparison takes up to {MAX_COMPARED}; use sweep."
        )
    replicates, most = (
        keys.integer(key, overrides.get(key, [presets.top_level()[key]])[0], 1)
        for key in ("replicates", "max_replays")
    )
    if count > 1 and count * replicates > most:
        sizes = " x ".join(f"{len(v):,} of {key}" for key, v in overrides.items() if len(v) > 1)
        raise InputError(
            f"That is {count:,} combinations ({sizes}) and {count * replicates:,} replays, over "
            f"max_replays={most}. Use fewer values, or raise that key."
        )


def _has(known: Mapping[str, Any], key: str) -> bool:
    """Any name may be added to a group of keys that starts empty."""
    if key in known:
        return True
    parts = key.split(".")
    above = [".".join(parts[:depth]) for depth in range(2, len(parts))]
    return any(
        f"{group}." in _OPEN_GROUPS or known[group] is None or known[group] == {}
        for group in above
        if group in known
    )


def _owner(key: str) -> str | None:
    """The choice of a preset that has this key."""
    group = key.partition(".")[0]
    for name in presets.names(group) if group in presets.GROUPS else ():
        if _has(dict(_dotted({group: presets.preset(group, name)})), key):
            return f"{group}={name}"
    return None


def _dotted(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        yield f"{prefix}{key}", value
        if isinstance(value, Mapping):
            yield from _dotted(value, f"{prefix}{key}.")


def _nest(values: Mapping[str, Any]) -> dict[str, Any]:
    explicit: dict[str, Any] = {}
    for key, value in values.items():
        if key not in presets.GROUPS:
            explicit = presets.overlay(explicit, nested(key, value))
    return explicit


def nested(key: str, value: Any) -> dict[str, Any]:
    head, _, rest = key.partition(".")
    return {head: nested(rest, value) if rest else value}


def spelled(value: object) -> str:
    """As it would be typed."""
    value = as_plain(value)
    return (
        "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    )
