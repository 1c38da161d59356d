"""Runs the study, and rewrites the tables and figures of reports/README.md.

Usage: python -m reports.study FOLDER    (the folder that holds the Venus trace and its accounts)

Finished replays are kept in reports/runs/study, so it can be stopped and started again.
"""

import re
import sys
from pathlib import Path

from reports.study.experiments import experiments
from reports.study.figures import FIGURES
from reports.study.tables import TABLES
from sim import InputError
from sim.report.figures import style

REPORTS = Path(__file__).parents[1]


def publish() -> None:
    page = REPORTS / "README.md"
    text = page.read_text(encoding="utf-8")
    for table in TABLES:
        start = f"<!-- {table.__name__} -->\n"
        text, found = re.subn(f"(?s){start}.*?(?=<!-- end -->)", f"{start}{table()}\n", text)
        if found != 1:
            raise LookupError(f"{page} needs one place for the table {table.__name__}.")
    page.write_text(text, encoding="utf-8")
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
