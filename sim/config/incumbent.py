"""`incumbent`: finds the present policy among a grid's cells, or adds it, and puts it first."""

from collections.abc import Mapping, Sequence
from typing import Any

from sim.config import presets, site_folder
from sim.config.combination import Combination, Overrides, combinations, spelled
from sim.config.compose import Composer
from sim.config.schema import STUDY_KEYS
from sim.model.errors import InputError, some_of
from sim.store.study import split_seed

NONE = "none"
_TODAY = " (today)"
_OF_THE_WORK = ("trace", "assume", "warmup", "until")

Cells = dict[str, Combination]


def put_first(found: Cells, overrides: Overrides, composer: Composer) -> tuple[Cells, list[str]]:
    """Return the cells, and the incumbent's labels: one for each seed, or none if there is none."""
    first = next(iter(found.values()))
    name = first.composed.written["incumbent"]
    if name == NONE or (name is None and not _is_site_folder(first.overrides, composer)):
        return found, []
    if name is None and _varied(overrides, _OF_THE_WORK):  # the site's own would get other work
        return found, []
    labels = [] if name is None else _named(str(name), found)
    if not labels:
        present = _present(name and str(name), found, overrides, composer)
        labels = [
            label for label, own in found.items() if any(map(_same_as(own), present.values()))
        ]
        if not labels:
            taken = {split_seed(label)[0] for label in found}
            added = {_free(label, taken): own for label, own in present.items()}
            found, labels = added | found, list(added)
    return {label: found[label] for label in (*labels, *found)}, labels


def _varied(overrides: Overrides, groups: Sequence[str]) -> list[str]:
    return [key for key, own in overrides.items() if len(own) > 1 and key.split(".")[0] in groups]


def _is_site_folder(overrides: Mapping[str, Any], composer: Composer) -> bool:
    scenario = overrides.get("scenario")
    keys = {} if scenario is None else composer.scenario(scenario).keys
    return site_folder.is_folder((keys | dict(overrides)).get("trace.file"))


def _named(name: str, found: Cells) -> list[str]:
    """The cell with this label, or else the only one that has all its `key=value` parts."""
    settings = {label: split_seed(label)[0] for label in found}
    matching = [label for label, own in settings.items() if name in (own, label)]
    if not matching and "=" in name:
        parts = {part.removeprefix("policy.").removeprefix("policy=") for part in name.split()}
        matching = [label for label, own in settings.items() if parts <= set(own.split())]
    if len(distinct := dict.fromkeys(settings[label] for label in matching)) > 1:
        raise InputError(f"incumbent={name} fits several cells: {some_of(distinct)}. Name one.")
    return [label for label, own in settings.items() if own in distinct]


def _present(name: str | None, found: Cells, overrides: Overrides, composer: Composer) -> Cells:
    """The named policy or scenario, or else the site's own, with the keys that all cells share.

    The policies' keys are left out: they describe what is being tried.
    """
    shared: dict[str, Sequence[Any]] = {
        key: values
        for key, values in overrides.items()
        if (len(values) == 1 or key == "seed") and key.partition(".")[0] != "policy"
    }
    if "trace.file" not in shared and name is None:
        shared["scenario"] = [next(iter(found.values())).overrides["scenario"]]
    if name is not None:
        head, *parts = name.split()
        is_scenario = head in presets.names("scenario", composer.config_dirs)
        shared["scenario" if is_scenario else "policy"] = [head]
        shared |= _chosen_values(name, parts, overrides)
    try:
        present = combinations(shared, composer, sweep=True)
    except InputError as error:
        cells = some_of(dict.fromkeys(split_seed(label)[0] for label in found))
        raise InputError(
            f"incumbent={name} is not a cell ({cells}), and cannot be added as one: {error}"
        ) from error
    if name is not None and (is_scenario or parts):
        return {_relabelled(label, name): own for label, own in present.items()}
    return present


def _chosen_values(name: str, parts: list[str], overrides: Overrides) -> dict[str, list[Any]]:
    """The values that an added incumbent names. It must, where a default would be a guess."""
    every = {f"{key}={spelled(own)}": (key, own) for key in overrides for own in overrides[key]}
    if unknown := [part for part in parts if part not in every]:
        raise InputError(f"incumbent={name} is not a cell, and {unknown[0]} is not in the grid.")
    chosen = {key: [own] for key, own in map(every.__getitem__, parts)}
    for key in _varied(overrides, (*_OF_THE_WORK, "cluster", "accounts")):
        if key not in chosen:
            example = f"'incumbent={name} {key}={spelled(overrides[key][0])}'"
            raise InputError(f"incumbent={name} does not say which {key} it has. Write {example}.")
    return chosen


def _same_as(cell: Combination) -> Any:
    def replayed(one: Combination) -> dict[str, Any]:
        written = _without_nulls(one.composed.written)
        return {key: own for key, own in written.items() if key not in (*STUDY_KEYS, "scenario")}

    return lambda other: replayed(other) == replayed(cell)


def _without_nulls(written: Any) -> Any:
    """A null entry, as in `accounts.share.vision=null`, means the same as no entry."""
    if not isinstance(written, Mapping):
        return written
    return {key: _without_nulls(own) for key, own in written.items() if own is not None}


def _free(label: str, taken: set[str]) -> str:
    """Mark the label of an added cell if others begin with it, as it would not tell them apart."""
    setting = split_seed(label)[0]
    is_taken = any(other.split()[0] == setting for other in taken)
    return _relabelled(label, setting + _TODAY) if is_taken else label


def _relabelled(label: str, setting: str) -> str:
    seed = split_seed(label)[1]
    return setting if seed is None else f"{setting} seed={seed}"
