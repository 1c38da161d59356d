"""Measures Ai2's regimes and fair_share_plus, and rewrites their tables in the docs.

Usage: python -m reports.budgets FOLDER    (the one that holds traces/ and histories/)

Finished replays are kept in reports/runs/cache, so it can be stopped and started again.
"""

import sys
from pathlib import Path

from reports.budgets import experiments, tables
from reports.pages import MANUAL, fill
from sim import InputError


def main(data: str) -> None:
    workloads, page = experiments.workloads(Path(data)), MANUAL / "fair-share.md"
    results = {name: experiments.policies(name, keys) for name, keys in workloads.items()}
    fill(page, {"targets": tables.targets(results), "payers": tables.payers(results)})
    fill(MANUAL / "validation.md", {"regimes": tables.regimes(experiments.regimes())})
    del workloads[experiments.LONESTAR]
    alone = {name: experiments.rules_alone(keys) for name, keys in workloads.items()}
    fill(page, {"rules_alone": tables.rules_alone(alone)})


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    try:
        main(sys.argv[1])
    except InputError as error:
        sys.exit(f"error: {error}")
