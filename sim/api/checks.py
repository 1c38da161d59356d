"""`check` from Python."""

from pathlib import Path
from typing import Any

import pandas as pd

from sim.api.keywords import read_keywords, takes_hydra_config
from sim.api.traces import FilePath, Trace, trace_keys, warn
from sim.config.compose import Composer
from sim.config.scenario_file import dotted
from sim.experiments import checks
from sim.experiments.runner import Execution
from sim.model import keys
from sim.model.errors import InputError
from sim.report import checks as wording
from sim.report import summary


@takes_hydra_config
def check(
    baseline: FilePath, trace: Trace = None, *, update: bool = False, **settings: Any
) -> pd.DataFrame:
    """A row for each check, with `passed` and a `message`. `update` records the baseline anew.

    A baseline is a file, so the trace must be one too, and `policy` a name or its keys.
    """
    policy = dotted({"policy": settings.pop("policy")}) if "policy" in settings else {}
    overrides, workload = read_keywords(*trace_keys(trace), {"workers": 1} | settings)
    if workload or not isinstance(policy.get("policy", ""), str):
        raise InputError("check takes a trace as a file, and a policy by its name or target.")
    overrides |= {key: [value] for key, value in policy.items()}
    execution, path = Execution(checks.cache_of(overrides)), Path(baseline).expanduser()
    outcome = checks.check(
        path, overrides, Composer(), execution, update=keys.flag("update", update)
    )
    warn(summary.once_each(outcome.warnings))
    if out := keys.path(settings.get("out")):
        wording.write(outcome.verdicts, out)
    return (
        pd.DataFrame(outcome.verdicts)
        .drop(columns=["metric", "detail"])
        .assign(
            passed=[verdict.passed for verdict in outcome.verdicts],
            message=[
                "" if verdict.passed else wording.sentence(verdict) for verdict in outcome.verdicts
            ],
        )
    )
