"""Finds the cell to export, and what the site runs today."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from sim.config import site_folder
from sim.config.cell import Cell
from sim.config.grid import make_cells
from sim.config.policy_choice import policy_keys
from sim.config.schema import STUDY_KEYS, Config, LimitKeys
from sim.export import staleness
from sim.model.errors import InputError, some_of
from sim.model.schema import defaults
from sim.policies import (
    Easy,
    FairShare,
    FairTree,
    Fifo,
    Kueue,
    Partition,
    Priority,
    loading,
    recorded,
)
from sim.store import folder
from sim.store.run import Run
from sim.store.study import Study, split_seed

_OF_THE_SITE = ("policy", "accounts", "limits")
"""With Slurm's files, the groups of keys in which the present policy differs from a cell."""


class Stored(NamedTuple):
    """A cell's first replicate, as a result folder holds it."""

    cell: Cell
    run: Run
    place: Path


@dataclass(frozen=True)
class Subject:
    cell: Cell
    site: Cell
    """The cell whose files are taken for the site's present ones."""
    present: Cell | None = None
    """Today's policy, on the cell's jobs and nodes, if it is known."""
    manifests: Path | None = None
    """Kueue's present manifests."""
    stored: list[Stored] = field(default_factory=list)
    """The runs that must still replay as they did. The cell's comes first."""


def is_result(path: Path) -> bool:
    return path.is_dir() and (folder.holds_comparison(path) or (path / folder.RUN_FILE).exists())


def of_keys(cell: Cell, trace: object, manifests: Path | None = None) -> Subject:
    """The subject of a command that gives a trace or a site's folder, and keys.

    `manifests` are the present ones, if the cell's own policy has no key for them.
    """
    _refuse_foreign(cell.label, cell.written["policy"][loading.TARGET])
    site = _sites_own(Path(str(trace))) if site_folder.is_folder(trace) else None
    manifests = manifests or _manifests([cell])
    present = _in_place_of(cell, site) if site else _under_manifests(cell, manifests)
    return Subject(cell, site or cell, present, manifests)


def of_result(path: Path, name: str | None, study_keys: Mapping[str, Any]) -> Subject:
    """The subject in the folder of a run or a study. `name` chooses among its cells."""
    if not folder.holds_comparison(path):
        run = folder.read_run(path)
        _chosen(name, [run.info["policy"]], None)
        own = _stored(run, path, study_keys)
        return _with_site(own, None, [own.cell], run.info.get("command"))
    study = folder.read_study(path)
    places = json.loads((path / folder.COMPARISON_FILE).read_text(encoding="utf-8"))["cells"]

    def stored(label: str) -> Stored:
        place = path / places[label][0]
        return _stored(study.runs.get(label) or folder.read_run(place), place, study_keys)

    own = stored(_chosen(name, list(places), study))
    deployable = [label for label, run in study.runs.items() if _is_built_in(run)]
    incumbent = stored(study.incumbent) if study.incumbent in deployable else None
    earlier = [Cell.parse(label, study.runs[label].config) for label in deployable]
    return _with_site(own, incumbent, [*earlier, own.cell], study.command)


def _with_site(
    own: Stored, incumbent: Stored | None, cells: list[Cell], command: list[str] | None
) -> Subject:
    """A site's folder gives the present files; without one, the first of `cells` does."""
    cell, trace = own.cell, Path(str(own.run.config["trace"].get("file")))
    if trace.name == site_folder.JOBS_FILE and str(trace) not in (command or ()):
        site = _sites_own(trace.parent)
        is_named = incumbent and own.run.config.get("incumbent") is not None
        today = incumbent.cell if incumbent and is_named else site
        present: Cell | None = _in_place_of(cell, today)
    else:
        site, present = cells[0], incumbent and _in_place_of(cell, incumbent.cell)
    stored = [own, incumbent] if incumbent and incumbent.place != own.place else [own]
    manifests = _manifests(cells)
    return Subject(cell, site, present or _under_manifests(cell, manifests), manifests, stored)


def _chosen(name: str | None, labels: list[str], study: Study | None) -> str:
    """The cell's label. Of cells that differ only in their seed, the first stands for all."""
    firsts = {split_seed(label)[0]: label for label in reversed(labels)}
    settings = list(dict.fromkeys(split_seed(label)[0] for label in labels))
    if name is not None:
        if name in labels:
            return name
        fitting = [own for own in settings if own == name] or [
            own for own in settings if set(name.split()) <= set(own.split())
        ]
        problem = f"cell={name} fits {'several cells' if fitting else 'no cell'}"
    else:
        advised = study and study.recommendation and study.recommendation.cell
        others = (recorded.NAME, study and study.incumbent and split_seed(study.incumbent)[0])
        fitting = [own for own in settings if own not in others] or settings
        fitting = [split_seed(advised)[0]] if advised else fitting
        problem = "The folder has several cells, and recommends none"
    if len(fitting) == 1:
        return firsts[fitting[0]]
    listed = some_of((f"'cell={own}'" for own in fitting or settings), 20)
    raise InputError(f"{problem}. Choose from: {listed}.")


def _is_built_in(run: Run) -> bool:
    return not run.is_recorded and loading.is_built_in(run.config["policy"][loading.TARGET])


def _refuse_foreign(label: str, target: str) -> None:
    if target.startswith(recorded.__name__):
        raise InputError(f"{label} is the trace's own record, and has no settings to export.")
    if not loading.is_built_in(target):
        raise InputError(
            f"{label} is a plug-in ({target}). Its rules are Python, which no setting of Slurm or "
            "Kueue can stand for. Export a cell whose policy is built in."
        )
    if loading.locate(target) not in (Easy, FairShare, FairTree, Fifo, Kueue, Partition, Priority):
        raise InputError(f"No setting of Slurm or Kueue can stand for the rules of {label}.")


def _stored(run: Run, place: Path, study_keys: Mapping[str, Any]) -> Stored:
    """The run's cell, with its warm-up fixed, so that the same jobs are measured."""
    label = run.info["policy"]
    _refuse_foreign(label, run.config["policy"][loading.TARGET])
    staleness.refuse_missing(run, place)
    usual = {key: value for key, value in defaults(Config).items() if key in STUDY_KEYS}
    kept = {"interval": run.config.get("interval", usual["interval"])}
    if (replicates := run.config.get("replicates", 1)) > 1:
        kept["replicates"] = replicates
    written = run.config | usual | kept | {"warmup": f"{run.info['warmup_s']}s", **study_keys}
    return Stored(Cell.parse(label, written), run, place)


def _sites_own(path: Path) -> Cell:
    return make_cells({"trace.file": [str(path)]})[0]


def _in_place_of(cell: Cell, today: Cell) -> Cell:
    """Today's policy and rules, with everything else as in the cell."""
    written = {**cell.written, **{group: today.written[group] for group in _OF_THE_SITE}}
    written["accounts"] = {**written["accounts"], "unknown": cell.written["accounts"]["unknown"]}
    files = {name: getattr(today.config.site, name) for name in ("slurm_conf", "qos_file")}
    written["site"] = {**written["site"], **{k: v and str(v) for k, v in files.items()}}
    return Cell.parse(today.label, written)


def _under_manifests(cell: Cell, manifests: Path | None) -> Cell | None:
    if manifests is None:
        return None
    policy = policy_keys("kueue") | {"manifests": str(manifests)}
    return Cell.parse("kueue", {**cell.written, "policy": policy, "limits": defaults(LimitKeys)})


def _manifests(cells: list[Cell]) -> Path | None:
    given = (cell.config.policy.get("manifests") for cell in cells)
    return next((Path(path).expanduser() for path in given if path), None)
