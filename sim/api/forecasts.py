"""`forecast` from Python."""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import pandas as pd

from sim.api.keywords import entry_point, read_keywords
from sim.api.traces import Trace, trace_keys
from sim.config.policy_choice import PolicyChoice, choose_policy
from sim.config.scenario_file import dotted
from sim.forecasting import forecast as forecasting
from sim.forecasting import output
from sim.forecasting.keys import ForecastKeys, is_own
from sim.model.errors import InputError, warn
from sim.store.staging import staged


@entry_point
def forecast(
    trace: Trace,
    policy: PolicyChoice | None = None,
    *,
    at: object = None,
    job: Mapping[str, Any] | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """A row for each pending job of a site's folder, or of a trace at the moment `at`.

    `job` describes one that has not been submitted, as `{"gpus": 64, "time_limit": "8h"}`. The
    table's `attrs` hold the moment, `now`; that job's alternatives, `new_job`; and `assumptions`.
    """
    own = {name: settings.pop(name) for name in list(settings) if is_own(name)}
    own |= {"at": None if at is None else str(at)} | (dotted({"job": job}) if job else {})
    keys = ForecastKeys.of(own)
    keywords = read_keywords(*trace_keys(trace), {"workers": 1} | settings)
    keywords = keywords._replace(overrides=forecasting.with_defaults(keywords.overrides))
    cell, *others = keywords.cells({} if policy is None else {"policy": [choose_policy(policy)]})
    if others:
        raise InputError("forecast takes one scenario.")
    with staged(out, output.LAYOUT) if (out := cell.config.out) else nullcontext() as stage:
        found = forecasting.forecast(cell, keys, keywords.workload)
        if stage:
            output.write(found, stage, csv=cell.config.csv)
    warn(found.notes.warnings)
    table = found.dated(found.jobs)
    table.attrs = output.about(found)
    return table
