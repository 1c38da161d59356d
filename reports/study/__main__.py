"""Runs the study, and rewrites the tables and figures of reports/README.md.

Usage: python -m reports.study FOLDER    (the folder that holds the Venus trace and its accounts)

Finished replays are kept in reports/runs/study, so it can be stopped and started again.
"""

import sys
from pathlib import Path

from reports.pages import fill
from reports.study.experiments import experiments
from reports.study.figures import FIGURES
from reports.study.tables import TABLES
from sim import InputError
from sim.report.figures import style

REPORTS = Path(__file__).parents[1]


def publish() -> None:
    fill(REPORTS / "README.md", {table.__name__: table() for table in TABLES})
    with style.house_style():
        for figure in FIGURES:
            (REPORTS / f"{figure.__name__}.png").write_bytes(style.as_bytes(figure(), "png"))


def main(data: str) -> None:
    for experiment in experiments(Path(data)):
        print(f"{experiment.topic}: {experiment.site}", file=sys.stderr)
        experiment.run(workers=None)
    publish()


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    try:
        main(sys.argv[1])
    except InputError as error:
        sys.exit(f"error: {error}")
