"""Describes the public interface as plain data, using nothing but that interface."""

import contextlib
import inspect
import io
import re
from dataclasses import fields
from importlib import import_module

import pandas as pd
import yaml

import sim
from sim.cli.main import main
from tests.support import EXAMPLE

MODULES = ("sim", "sim.figures", "sim.policies", "sim.testing")
PRESETS = {
    "trace": "lab lab_32 lab_88",
    "cluster": "a100 b200 b300 gb200 h100 h200 lab pcie v100",
    "policy": "easy fair_share fair_tree fifo kueue partition priority",
    "placement": "best_fit first_fit pack spread",
    "assume": "default nothing",
    "scenario": "ai2_old ai2_new",
}
MEMBERS = {
    "Policy": "schedule may_preempt over_budget peer_group refuses begin on_queued on_started "
    "on_exposed on_stopped on_capacity requeue_delay_s interval steady uses_time_limits memory_s "
    "assumptions",
    "View": "now queue running epoch_s free_gpus free_on cluster accounts place plan may_look "
    "within_limits run_time_s expected_run_s work_at_risk",
    "Usage": "start stop of",
    "Job": "job_id order submit gpus user account priority time_limit_s min_runtime_s preemptible "
    "resumable kind qos partition gpu_type",
    "Attempt": "job start placement funded protected_until",
}
"""The documented members of the classes that a plug-in meets."""
MADE_BY_THE_ENGINE = ("Job", "Attempt", "View")


def printed(*args):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        assert main(list(args)) == 0
    return out.getvalue()


def arguments(value):
    """Such as `trace=None`, in order. `*` comes before those that need their keyword."""
    if not callable(value) or (inspect.isclass(value) and issubclass(value, Exception)):
        return []
    bare = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(value).parameters.values()
    ]
    return [text for text in str(inspect.Signature(bare))[1:-1].split(", ") if text]


def names():
    found = {}
    for module in map(import_module, MODULES):
        for name in module.__all__:
            value = getattr(module, name)
            found[f"{module.__name__}.{name}"] = (
                [] if name in MADE_BY_THE_ENGINE else arguments(value)
            )
            for member in MEMBERS.get(name, "").split():
                found[f"{module.__name__}.{name}.{member}"] = arguments(getattr(value, member))
    return found


def dotted(config, prefix=""):
    for key, value in config.items():
        if isinstance(value, dict) and value:
            yield from dotted(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def keys():
    """Every key's default; then, for each preset, the values that differ from those."""

    def of(*args):
        return dict(dotted(yaml.safe_load(printed("sweep", *args, "--keys"))))

    usual = of()
    choices = [f"{group}={name}" for group, own in PRESETS.items() for name in own.split()]
    return {"default": usual} | {
        choice: {key: value for key, value in of(choice).items() if usual.get(key, ...) != value}
        for choice in [*choices, "trace.file=jobs.csv"]
    }


def outputs():
    keys = {"cluster": {"nodes": 3}, "price": 2}
    run = sim.simulate(EXAMPLE, **keys)
    results = sim.compare(EXAMPLE, replicates=2, **keys)
    tables = {field.name: getattr(run, field.name) for field in fields(run)} | {
        "load_trace": sim.load_trace(EXAMPLE),
        "results": results,
        "results by team": sim.compare(EXAMPLE, replicates=1, by="team", **keys),
        "differences": sim.differences(results),
    }
    return {
        name: [f"{column}: {dtype.kind}" for column, dtype in table.dtypes.items()]
        if isinstance(table, pd.DataFrame)
        else list(table)
        for name, table in tables.items()
    }


def commands():
    return re.findall(r"(?m)^  schedsim (\w+)", printed("--help"))


def describe():
    return {"names": names(), "commands": commands(), "keys": keys(), "outputs": outputs()}
