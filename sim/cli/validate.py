"""`schedsim validate TRACE [key=value ...]`"""

from functools import partial

from sim.analysis.agreement import Agreement
from sim.analysis.queue_agreement import agreement_of
from sim.cli import study
from sim.cli.terminal import show
from sim.report import inference, validation
from sim.store.study import Study

_MOST_ACCOUNTS = 12


def main(args: list[str]) -> int:
    is_chosen = any(arg.lstrip("+").startswith(("policy=", "scenario=")) for arg in args)
    hint = "" if is_chosen else " If the site ran another, set policy=NAME."
    return study.carry_out("validate", args, partial(_show, hint=hint))


def _show(validated: Study, hint: str) -> None:
    found = agreement_of(validated)
    show(f"The record, against a replay under {list(validated.runs)[-1]}.{hint}", "")
    if learned := validated.inference:
        show(
            *inference.sentences(learned), inference.method(learned), "", inference.effects(learned)
        )
    show(validation.checks(found))
    if isinstance(found, Agreement):
        show(validation.yardstick(validated, found), validation.waiting(found))
        _show_groups(found)
    show(validation.verdict(found), *validation.remarks(validated, found), "")


def _show_groups(found: Agreement) -> None:
    for grouping in ("size", "account"):
        if len(table := validation.by_group(found, grouping)) > 1:
            show(table.head(_MOST_ACCOUNTS))
        if len(table) > _MOST_ACCOUNTS:
            show(f"Those have the most jobs, of {len(table):,} accounts.", "")
