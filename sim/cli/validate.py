"""`schedsim validate TRACE [key=value ...]`"""

from pathlib import Path
from typing import Any

from sim.analysis.agreement import Agreement
from sim.cli import terminal
from sim.cli.arguments import one_value_each
from sim.cli.options import split_options
from sim.config.cell import Progress
from sim.experiments import studies
from sim.experiments.runner import Execution
from sim.report import validation
from sim.store.study import Study

_MOST_ACCOUNTS = 12


def main(args: list[str]) -> int:
    instead = "To see several beside the record, use compare with policy=recorded,..."
    options, args = split_options(args)
    overrides = one_value_each("validate", args, instead)
    defaults: dict[str, list[Any]] = {}
    if "scenario" not in overrides:
        policy = "kueue" if "policy.manifests" in overrides else "fair_tree"
        defaults = {"policy": [policy], "assume": ["nothing"]}
    if not (cells := options.cells(defaults | overrides)):
        return 0
    (cell,) = cells

    def work(out: Path, progress: Progress) -> Study:
        home = out if cell.config.out else terminal.DEFAULT_HOME
        return studies.validate(cell, out, Execution(studies.cache_of(cell, home), progress))

    def summarise(study: Study) -> None:
        found = Agreement(*study.runs.values())
        hint = "" if "policy" in overrides else " If the site ran another, set policy=NAME."
        terminal.show(f"The record, against a replay under {cell.label}.{hint}", "")
        terminal.show(validation.checks(found))
        for grouping in ("size", "account"):
            if len(table := validation.by_group(found, grouping)) > 1:
                terminal.show(table.head(_MOST_ACCOUNTS))
            if len(table) > _MOST_ACCOUNTS:
                terminal.show(f"Those have the most jobs, of {len(table):,} accounts.", "")
        terminal.show(validation.verdict(found), *validation.remarks(study, found), "")

    return terminal.carry_out("validate", cell, work, summarise)
