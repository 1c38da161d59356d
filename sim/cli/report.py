"""`schedsim report DIR [figures=true]`"""

from pathlib import Path

from sim.cli.arguments import parse_arguments
from sim.experiments import studies
from sim.model import keys
from sim.model.errors import InputError
from sim.store.folder import FIGURES_FILE, REPORT_FILE


def main(args: list[str]) -> None:
    folders = [arg for arg in args if "=" in arg and Path(arg).is_dir()]  # as a cell's may be named
    paths, overrides = parse_arguments([arg for arg in args if arg not in folders])
    if len(paths := paths + folders) != 1:
        raise InputError("report takes one argument: the folder of a run, comparison or sweep.")
    for key in set(overrides) - {"figures"}:
        raise InputError(f"{key} does not apply to report, which takes only figures=true.")
    figures = keys.flag("figures", overrides.get("figures", [False])[-1])
    folder = Path(paths[0]).expanduser()
    studies.write_report(studies.reopen(folder), folder, figures=figures)
    print(f"Report:  {folder / REPORT_FILE}")
    if figures:
        print(f"Figures: {folder / FIGURES_FILE.parent}")
