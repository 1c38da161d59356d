"""Every combination of the keys that have several values, composed and labelled."""

import itertools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sim.config import command
from sim.config.cell import as_plain
from sim.config.compose import Composed, Composer
from sim.config.schema import STUDY_KEYS, all_keys, keys_of_scope
from sim.model import keys
from sim.model.errors import InputError

Overrides = Mapping[str, Sequence[Any]]
"""The values of each key: several where it varies."""

MAX_COMPARED = 64


class Combination(NamedTuple):
    """A cell before it is parsed. `varied` and `policy_label` are as in `Cell`."""

    overrides: dict[str, Any]
    composed: Composed
    varied: dict[str, Any]
    policy_label: str | None


def combinations(
    overrides: Overrides, composer: Composer, *, sweep: bool
) -> dict[str, Combination]:
    """Return the distinct combinations by label. A key applies to those that have it."""
    shared = STUDY_KEYS if sweep else keys_of_scope("study", "comparison")
    shared = tuple(key for key in shared if key != "seed" or len(overrides.get(key, ())) < 2)
    varied = [key for key, values in overrides.items() if len(values) > 1]
    for key in set(varied) & set(shared):
        raise InputError(f"{key} takes one value: everything that is compared shares it.")
    _refuse_too_many(overrides, sweep)
    choices = [
        dict(zip(overrides, values, strict=True))
        for values in itertools.product(*overrides.values())
    ]
    every = [composer.compose(chosen) for chosen in choices]
    composer.refuse_unknown(overrides, {key for composed in every for key in composed.applied})
    scenarios = _scenario_labels(overrides.get("scenario", ()), composer)
    found: dict[str, Combination] = {}
    for chosen, composed in zip(choices, every, strict=True):
        differing = {key: chosen[key] for key in varied if key in composed.applied}
        if differing.get("scenario") is not None:
            differing["scenario"] = scenarios[str(differing["scenario"])]
        _add(found, chosen, composed, differing)
    for key in set(shared) - set(varied):
        if len({str(combination.composed.written[key]) for combination in found.values()}) > 1:
            raise InputError(f"The scenarios differ in {key}, which they must share. Give it.")
    return found


def _add(
    found: dict[str, Combination],
    chosen: dict[str, Any],
    composed: Composed,
    varied: dict[str, Any],
) -> None:
    """Add a combination under its label, unless it repeats an earlier one."""
    policy, policies_vary = composed.policy, varied.pop("policy", None) is not None
    before = [spelled(varied["scenario"])] if "scenario" in varied else []
    after = [
        f"{key.removeprefix('policy.')}={spelled(value)}"
        for key, value in varied.items()
        if key != "scenario"
    ]
    name, own_label = policy.name, policy.label
    label = " ".join([*before, *[own_label] * (policies_vary or not before), *after])
    if label in found and found[label].composed.written["policy"] != composed.written["policy"]:
        name = own_label = policy.full_name  # two policies have one name
        label = " ".join([*before, name, *after])
    varied = {"policy": name, **as_plain(varied)}
    found.setdefault(
        label, Combination(chosen, composed, varied, own_label if policies_vary else None)
    )


def _scenario_labels(names: Sequence[object], composer: Composer) -> dict[str, str]:
    """Label each scenario by its file's stem, or by its path if two have the same stem."""
    stems = {str(name): composer.scenario(name).path.stem for name in names if name is not None}
    counts = Counter(stems.values())
    return {name: stem if counts[stem] == 1 else name for name, stem in stems.items()}


def _refuse_too_many(overrides: Overrides, sweep: bool) -> None:
    """Check the grid's size before composing it, which for a huge one would take too long."""
    count = math.prod(map(len, overrides.values()))
    if not sweep and count > MAX_COMPARED:
        raise InputError(
            f"That is {count:,} combinations. A comparison takes up to {MAX_COMPARED}; use sweep."
        )
    replicates, most = (
        keys.integer(key, overrides.get(key, [all_keys()[key].default])[0], 1)
        for key in ("replicates", "max_replays")
    )
    if count > 1 and count * replicates > most:
        sizes = " x ".join(f"{len(v):,} of {key}" for key, v in overrides.items() if len(v) > 1)
        raise InputError(
            f"That is {count:,} combinations ({sizes}) and {count * replicates:,} replays, over "
            f"max_replays={most}. Use fewer values, or raise that key."
        )


def spelled(value: object) -> str:
    """Write a value for a label, with `null`, `true` and `false` as they are typed."""
    value = as_plain(value)
    return command.as_typed(value) if value is None or isinstance(value, bool) else str(value)
