"""`check` and `validate` from Python."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from sim.analysis.agreement import GROUPINGS
from sim.analysis.queue_agreement import QueueAgreement, agreement_of
from sim.api.keywords import entry_point, read_keywords
from sim.api.replays import run_study
from sim.api.traces import FilePath, Trace, trace_keys
from sim.config.compose import Composer
from sim.config.policy_choice import PolicyChoice
from sim.config.scenario_file import dotted
from sim.experiments import checks
from sim.experiments.runner import Runner
from sim.experiments.setting_changes import read_accept
from sim.model import keys
from sim.model.errors import InputError, warn
from sim.report import checks as wording
from sim.report import summary, validation
from sim.store.staging import staged


@entry_point
def check(
    baseline: FilePath,
    trace: Trace = None,
    *,
    update: bool = False,
    accept: str | Sequence[str] | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """A row for each check, with `passed` and a `message`. `update` records the baseline anew.

    `accept` names settings of the site that may have changed, although they are not modelled.
    A baseline is a file, so the trace must be one too, and `policy` a name or its keys.
    """
    policy = dotted({"policy": settings.pop("policy")}) if "policy" in settings else {}
    overrides, workload = read_keywords(*trace_keys(trace), {"workers": 1} | settings)
    if workload or not isinstance(policy.get("policy", ""), str):
        raise InputError("check takes a trace as a file, and a policy by its name or target.")
    overrides |= {key: [value] for key, value in policy.items()}
    path, update = Path(baseline).expanduser(), keys.flag("update", update)
    out, names = keys.path(settings.get("out")), read_accept("accept", accept)
    with staged(out, wording.LAYOUT) if out else nullcontext() as stage:
        verdicts, _, warnings, gaps = checks.check(
            path, overrides, Composer(), Runner(), update=update, accept=names
        )
        if stage:
            wording.write(verdicts, gaps, stage)
    warn([*summary.once_each(warnings), *gaps])
    table = pd.DataFrame(verdicts).drop(columns=["metric", "detail"])
    messages = [wording.sentence(v) if v.detail or not v.passed else "" for v in verdicts]
    return table.assign(passed=[verdict.passed for verdict in verdicts], message=messages)


@entry_point
def validate(
    trace: Trace, policy: PolicyChoice | None = None, *, by: str | None = None, **settings: Any
) -> pd.DataFrame:
    """Hold a replay against the trace's recorded waits: a graded row for each check.

    With `by` as `size`, `account`, `period` or `job`, the rows are each one's recorded and
    simulated wait instead. The table's `attrs` hold the `verdict`, the `remarks` on it,
    the `yardstick`, where the `waiting` went and, with `infer=True`, the `inference`.
    """
    if by is not None:
        keys.choice("by", by, ["period"] if settings.get("recorded_queue") else [*GROUPINGS, "job"])
    if isinstance(policy, Mapping) and not {"name", "_target_"} & set(policy):
        settings, policy = settings | dotted({"policy": policy}), None  # the default policy's keys
    study = run_study("validate", trace, policy, settings)
    warn(summary.warnings(study))
    found, attrs = agreement_of(study), dict[str, Any]()
    if isinstance(found, QueueAgreement):
        table = found.samples if by else found.table()
    else:
        table = (found.jobs if by == "job" else found.by(by)).reset_index() if by else found.table()
        attrs = {"waiting": found.waiting().to_dict(), "yardstick": found.yardstick().to_dict()}
    if study.inference:
        attrs["inference"] = asdict(study.inference)
    table.attrs = {
        "verdict": found.verdict,
        "remarks": list(validation.remarks(study, found)),
    } | attrs
    return table
