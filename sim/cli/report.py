"""`schedsim report DIR [figures=true]`"""

from pathlib import Path

from sim.cli.arguments import parse_arguments
from sim.config.schema import all_keys
from sim.experiments import studies
from sim.model.errors import InputError
from sim.store.folder import FIGURES_FILE, REPORT_FILE

_FIGURES = all_keys()["figures"]
KEYS = {"Output": {"figures": _FIGURES}}


def main(args: list[str]) -> None:
    folders = [arg for arg in args if "=" in arg and Path(arg).is_dir()]  # run folders may have a =
    paths, overrides = parse_arguments([arg for arg in args if arg not in folders])
    if len(paths := paths + folders) != 1:
        raise InputError("report takes one argument: the folder of a run, comparison or sweep.")
    for key in set(overrides) - {"figures"}:
        raise InputError(f"{key} does not apply to report, which takes only figures=true.")
    figures = _FIGURES.read("figures", overrides.get("figures", [_FIGURES.default])[-1])
    folder = Path(paths[0]).expanduser()
    studies.rebuild_report(folder, figures=figures)
    print(f"Report:  {folder / REPORT_FILE}")
    if figures:
        print(f"Figures: {folder / FIGURES_FILE.parent}")
