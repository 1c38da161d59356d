"""The regression gate from Python."""

from pathlib import Path
from typing import Any

import pandas as pd

from sim.api.keywords import read_keywords
from sim.api.traces import FilePath, Trace, warn
from sim.config.grid import Grid
from sim.config.scenario_file import dotted
from sim.experiments import checks
from sim.experiments.runner import Execution
from sim.model import keys
from sim.model.errors import InputError
from sim.report import checks as wording
from sim.report import summary


def check(
    baseline: FilePath, trace: Trace = None, *, update: bool = False, **settings: Any
) -> pd.DataFrame:
    """A row for each check, with `passed` and a `message`. `update` records the baseline anew.

    A baseline is a file, so the trace must be one too, and `policy` a name or its keys.
    """
    policy = dotted({"policy": settings.pop("policy")}) if "policy" in settings else {}
    overrides, workload = read_keywords(trace, {"workers": 1} | settings)
    if workload or not isinstance(policy.get("policy", ""), str):
        raise InputError("check takes a trace as a file, and a policy by its name or target.")
    overrides |= {key: [value] for key, value in policy.items()}
    means, path = Execution(checks.cache_of(overrides)), Path(baseline).expanduser()
    outcome = checks.check(path, overrides, Grid(), means, update=keys.flag("update", update))
    warn(summary.once_each(outcome.warnings))
    if out := keys.path(settings.get("out")):
        wording.write(outcome.verdicts, out)
    return (
        pd.DataFrame(outcome.verdicts)
        .drop(columns=["metric", "detail"])
        .assign(
            passed=[one.passed for one in outcome.verdicts],
            message=["" if one.passed else wording.sentence(one) for one in outcome.verdicts],
        )
    )
