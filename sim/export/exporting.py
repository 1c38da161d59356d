"""From a cell to a folder of settings: check, search, write, replay what was written, report."""

import hashlib
import json
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sim.experiments.runner import Runner, copies
from sim.export import nearest, omissions, staleness, summary
from sim.export.kueue.target import KueueTarget
from sim.export.replays import CELL, Replays, Rival
from sim.export.slurm.target import SlurmTarget
from sim.export.subject import Subject
from sim.export.summary import EXPORT, PRESENT, Outcome
from sim.export.target import AFTER, Target
from sim.model.errors import InputError
from sim.scenario.build import build
from sim.store.folder import FORMAT_VERSION
from sim.store.staging import Layout, staged

SYSTEMS = ("slurm", "kueue")
README_FILE, _LISTING_FILE = "README.txt", "export.json"


def export(subject: Subject, to: str, out: Path, namespace: str, runner: Runner) -> Outcome:
    """Write the settings for one of SYSTEMS in `out`. `namespace` is for new LocalQueues."""
    cell, replays = subject.cell, Replays(subject.cell, runner)
    for folder in filter(None, (subject.manifests, cell.config.policy.get("manifests"))):
        if out.resolve().is_relative_to(Path(folder).expanduser().resolve()):
            raise InputError(f"out={out} is in {folder}, all of which is read as manifests.")
    layout = Layout([_LISTING_FILE, README_FILE, "apply.sh", "undo.sh"], _own_files)
    with staged(out, layout) as stage, TemporaryDirectory() as scratch:
        warnings = _check_stored(subject, replays, runner)
        scenario = build(runner.workload(cell), cell.config, cell.memory_s(), None)
        target: Target = (
            SlurmTarget(subject, scenario)
            if to == "slurm"
            else KueueTarget(subject, scenario, namespace)
        )
        folders = (Path(scratch, str(number)) for number in count())
        found = nearest.search(
            target.choices(),
            lambda keys: _written(target, keys, next(folders)),
            replays,
            first_copy=cell.config.replicates,
        )
        rivals = {EXPORT: _written(target, found.keys, stage)}
        rivals |= {PRESENT: Rival(subject.present)} if subject.present else {}
        tables = replays.beside(rivals, copies(cell.config.replicates))
        warnings += [
            f"The {label} column is not of quite the same jobs as the cell's, so some of the "
            "difference comes from the jobs."
            for label in rivals
            if label in replays.unlike
        ]
        outcome = Outcome(
            subject,
            target,
            target.translate(found.keys),
            found,
            tables,
            kept=list(omissions.of_surroundings(subject)),
            warnings=warnings,
            of_replays={
                label: [text.replace(f"{stage}/", "") for text in replays.warnings[label]]
                for label in (CELL, EXPORT)
            },
        )
        _write({README_FILE: summary.readme(outcome)}, stage)
        outcome.differences.to_parquet(stage / "differences.parquet", index=False)
        _write({_LISTING_FILE: _listing(outcome, stage)}, stage)
    return outcome


def _check_stored(subject: Subject, replays: Replays, runner: Runner) -> list[str]:
    warnings = []
    for cell, run, place in subject.stored:
        staleness.refuse_changed(run, place, cell, runner.workload(cell))
        number = run.info.get("shaken")
        again = replays.own(number) if cell is subject.cell else replays.alone(cell, number)
        warnings += staleness.check_replay(run, place, cell, again)
    return list(dict.fromkeys(warnings))


def _written(target: Target, keys: Mapping[str, Any], folder: Path) -> Rival:
    translation = target.translate(keys)
    _write(translation.files, folder)
    return Rival(target.reading(folder / AFTER), translation.routing)


def _write(files: Mapping[str, str], folder: Path) -> None:
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode(errors="surrogateescape"))
        if path.suffix == ".sh":
            path.chmod(path.stat().st_mode | 0o100)


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _listing(outcome: Outcome, stage: Path) -> str:
    files = sorted(path for path in stage.rglob("*") if path.is_file())
    content = {
        "format_version": FORMAT_VERSION,
        "cell": outcome.subject.cell.label,
        "to": outcome.target.name.lower(),
        "settings": outcome.nearest.settings,
        "trials": dict(outcome.nearest.trials),
        "distance": outcome.distances,
        "not_exported": [*outcome.translation.omitted, *outcome.kept],
        "files": {path.relative_to(stage).as_posix(): _digest(path) for path in files},
    }
    return json.dumps(content, indent=1) + "\n"


def _own_files(folder: Path) -> list[Path]:
    """An earlier export's files. One that has been edited is the user's, and is not replaced."""
    try:
        digests = dict(json.loads((folder / _LISTING_FILE).read_bytes())["files"])
    except (OSError, ValueError, KeyError, TypeError):
        return []
    inside = (name for name in digests if not Path(name).anchor and ".." not in Path(name).parts)
    paths = {folder / name: digests[name] for name in inside}
    unedited = (path for path, was in paths.items() if path.is_file() and _digest(path) == was)
    return [folder / _LISTING_FILE, *unedited]
