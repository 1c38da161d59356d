"""Runs the study, and rewrites its results, its page and its figures.

Usage: python -m reports.study FOLDER    (the one that holds traces/ and histories/)
       python -m reports.study           (only the page and the figures, from results.csv)

Finished replays are kept in reports/runs/cache, so it can be stopped and started again.
"""

import shutil
import subprocess
import sys
from pathlib import Path

from reports.study import experiments, page, results
from reports.study.figures import FIGURES
from sim.report.figures import style

REPORTS = Path(__file__).parents[1]
_SCREEN = "--window-size=1000,655"


def measure(data: Path) -> None:
    if not shutil.which("chromium"):
        sys.exit("The picture in the project's README needs chromium. Install it first.")
    lonestar = experiments.lonestar(data)
    planned = list(experiments.experiments(data, lonestar))
    for experiment in planned:
        print(f"{experiment.topic}: {experiment.site.name}", file=sys.stderr)
        experiment.run()
    results.write(planned)
    photograph(experiments.example_report(lonestar))


def photograph(report: Path) -> None:
    options = ("--headless", "--no-sandbox", "--hide-scrollbars", _SCREEN)
    command = ["chromium", *options, f"--screenshot={REPORTS / 'first_page.png'}", report.as_uri()]
    subprocess.run(command, check=True, capture_output=True)


def publish() -> None:
    for path, text in page.texts().items():
        path.write_text(text, encoding="utf-8")
    with style.house_style():
        for figure in FIGURES:
            (REPORTS / f"{figure.__name__}.png").write_bytes(style.as_bytes(figure(), "png"))


if __name__ == "__main__":
    if len(sys.argv) > 2:
        sys.exit(__doc__)
    for folder in sys.argv[1:]:
        measure(Path(folder).resolve())
    publish()
