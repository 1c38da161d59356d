"""`schedsim export DIR to=slurm|kueue [cell=NAME]`, or a site's folder and keys for DIR"""

import re
from pathlib import Path
from typing import Any

from sim.cli import terminal
from sim.cli.arguments import one_value_each
from sim.cli.options import split_options
from sim.cli.study import folder_for
from sim.config.schema import STUDY_KEYS, all_keys
from sim.experiments.runner import Runner
from sim.export import subject, summary
from sim.export.exporting import README_FILE, SYSTEMS, export
from sim.model import keys
from sim.model.errors import InputError
from sim.model.schema import TEXT, Key, one_of

_OWN = {
    "to": Key(one_of(*SYSTEMS), "The system to write settings for."),
    "cell": Key(TEXT, "The cell to export. Null: the recommended one, or the only new one."),
    "namespace": Key(TEXT, "to=kueue: the namespace of new LocalQueues.", "default"),
}
_OF_REPLAYS = ("replicates", "workers")
KEYS = {
    "With a site's folder or a trace as DIR, the keys of run apply too": _OWN
    | {name: all_keys()[name] for name in (*_OF_REPLAYS, "out")}
}


def main(args: list[str]) -> None:
    own, rest = dict[str, str](), list[str]()
    for arg in args:  # a cell's label may hold anything, so these bypass the grammar of keys
        if found := re.fullmatch(rf"({'|'.join(_OWN)})=(.*)", arg, re.DOTALL):
            own[found[1]] = found[2]
        else:
            rest.append(arg)
    if "to" not in own:
        raise InputError("export needs to=slurm or to=kueue.")
    to = _OWN["to"].read("to", own["to"])
    if "namespace" in own and to != "kueue":
        raise InputError("namespace applies only to to=kueue.")
    results = [arg for arg in rest if "=" in arg and Path(arg).is_dir()]  # run folders may have a =
    options, rest = split_options([arg for arg in rest if arg not in results])
    overrides = one_value_each("export", rest, "Compare them first, and export that folder.")
    out = folder_for("export", overrides.pop("out", [None])[0])
    paths = [*results, *overrides.pop("trace.file", [])]
    if len(paths) != 1:
        raise InputError("export takes one folder: a run's, a study's or a site's.")
    if isinstance(paths[0], str) and subject.is_result(path := Path(paths[0]).expanduser()):
        chosen = subject.of_result(path, own.get("cell"), _of_replays(overrides))
    else:
        if "cell" in own:
            raise InputError(f"cell= chooses among a study's cells, and {paths[0]} holds no study.")
        for key in overrides.keys() & set(STUDY_KEYS) - {*_OF_REPLAYS, "interval"}:
            raise InputError(f"{key} does not apply to export.")
        is_present = to == "kueue" and overrides.get("policy", ["kueue"]) != ["kueue"]
        manifests = overrides.pop("policy.manifests", [None])[0] if is_present else None
        if not (cells := options.cells(overrides | {"trace.file": paths})):
            return
        chosen = subject.of_keys(cells[0], paths[0], keys.path(manifests))
    with terminal.progress_bar() as progress:
        outcome = export(
            chosen, to, out, own.get("namespace", "default"), Runner(progress=progress)
        )
    terminal.tell("warning: ", outcome.warnings)
    terminal.show(*summary.screen(outcome), width=summary.WIDTH)
    print(f"Read before deploying: {out / README_FILE}")


def _of_replays(overrides: dict[str, list[Any]]) -> dict[str, Any]:
    for key in overrides:
        if key not in _OF_REPLAYS:
            raise InputError(
                f"{key} does not apply to a stored result, whose keys are fixed. export takes "
                f"{', '.join([*_OWN, *_OF_REPLAYS])} and out. To set others, give a site's folder."
            )
    return {key: values[0] for key, values in overrides.items()}
