"""`schedsim validate TRACE [key=value ...]`"""

from functools import partial

from sim.analysis.agreement import Agreement
from sim.cli import study
from sim.cli.terminal import show
from sim.report import validation
from sim.store.study import Study

_MOST_ACCOUNTS = 12


def main(args: list[str]) -> int:
    is_chosen = any(arg.lstrip("+").startswith("policy=") for arg in args)
    hint = "" if is_chosen else " If the site ran another, set policy=NAME."
    return study.carry_out("validate", args, partial(_show, hint=hint))


def _show(validated: Study, hint: str) -> None:
    found = Agreement(*validated.runs.values())
    show(f"The record, against a replay under {list(validated.runs)[1]}.{hint}", "")
    show(validation.checks(found))
    for grouping in ("size", "account"):
        if len(table := validation.by_group(found, grouping)) > 1:
            show(table.head(_MOST_ACCOUNTS))
        if len(table) > _MOST_ACCOUNTS:
            show(f"Those have the most jobs, of {len(table):,} accounts.", "")
    show(validation.verdict(found), *validation.remarks(validated, found), "")
