"""`check`: replays a baseline's scenarios, and judges or records their metrics."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from sim.analysis.objectives import Verdict
from sim.config.cell import Cell
from sim.config.combination import Overrides, combinations
from sim.config.compose import Composer
from sim.config.scenario_file import with_target_as_policy
from sim.config.schema import STUDY_KEYS
from sim.experiments.baseline import BaselineScenario
from sim.experiments.baseline_file import read_baseline, write_baseline
from sim.experiments.objectives import limits_of
from sim.experiments.runner import Runner, copies
from sim.model.errors import InputError, some_of

Scenarios = dict[str, BaselineScenario]


class CheckResult(NamedTuple):
    verdicts: list[Verdict]
    changes: list[Verdict]
    """After an update: the metrics that are better or worse than the values they replace."""
    warnings: dict[str, list[str]]


def check(
    path: Path, overrides: Overrides, composer: Composer, runner: Runner, *, update: bool
) -> CheckResult:
    """`overrides` apply to every scenario. A key with several values names one for each."""
    if not update and not path.exists():
        raise InputError(f"{path} does not exist. Add update=true to create it.")
    if "objective" in overrides:
        raise InputError("objective does not apply to check. Use sweep.")
    stored = read_baseline(path) if path.exists() else {}
    unstored = {key: own[0] for key, own in overrides.items() if not _is_stored(key, own[0])}
    given = with_target_as_policy({k: own for k, own in overrides.items() if k not in unstored})
    scenarios, cells = _overridden(path, stored, given, composer, update=update), {}
    for name, scenario in scenarios.items():
        written, policy, _ = composer.compose(scenario.keys | unstored)
        if not update and written["warmup"] == "auto" and scenario.warmup_s is not None:
            written = written | {"warmup": f"{scenario.warmup_s}s"}  # to measure the same jobs
        cells[name] = Cell.parse(name, written, given=policy.given)
        limits = dict.fromkeys([*scenario.limits, *limits_of(cells[name].config)])
        scenarios[name] = replace(scenario, limits=list(limits))
    plan = [(cell, copies(cell.config.replicates), cell.memory_s()) for cell in cells.values()]
    batch = runner.run([task for request in plan for task in runner.tasks(*request)])
    if update and batch.failures:
        raise next(iter(batch.failures.values()))

    result = CheckResult([], [], {})
    for name, scenario in scenarios.items():
        sha256 = runner.workload(cells[name]).source.sha256
        if name in batch.failures:
            failure = Verdict(name, "replay", "error", detail=str(batch.failures[name]))
            result.verdicts.extend([scenario.judge_trace(name, sha256), failure])
            continue
        tables, info = batch.tables(name), batch.results[name][0].info
        if update:
            changes = scenario.judge(name, tables) if name in stored else []
            result.changes.extend(v for v in changes if v.status in ("worse", "better"))
            replicates = composer.compose(stored.get(name, scenario).keys).written["replicates"]
            scenario = scenario.updated(name, tables, old_replicates=int(replicates))
            scenarios[name] = scenario = replace(
                scenario, trace_sha256=sha256, warmup_s=info["warmup_s"]
            )
        result.verdicts.extend([scenario.judge_trace(name, sha256), *scenario.judge(name, tables)])
        result.warnings[name] = [*info["warnings"], *scenario.unchecked(cells[name].config.metrics)]
    if update:
        write_baseline(scenarios, path)
    return result


def _is_stored(key: str, value: object) -> bool:
    """A baseline holds the keys that change its values, but cannot hold Python's functions."""
    if key == "metrics":
        return not (isinstance(value, Mapping) and any(map(callable, value.values())))
    return key == "replicates" or key not in STUDY_KEYS


def _overridden(
    path: Path, stored: Scenarios, given: Overrides, composer: Composer, *, update: bool
) -> Scenarios:
    """Return the stored scenarios, and any new ones, each with the given keys that it has."""
    for name, scenario in stored.items():
        try:
            composer.refuse_unknown(scenario.keys, composer.compose(scenario.keys).applied)
        except InputError as error:
            raise InputError(f"{path}, scenario {name}: {error}") from error
    single = {key: values[0] for key, values in given.items() if len(values) == 1}
    wanted = {name: scenario.keys | single for name, scenario in stored.items()}
    if not stored or len(single) < len(given):
        first, *others = [scenario.keys for scenario in stored.values()] or [{}]
        shared = {k: v for k, v in first.items() if all(other.get(k) == v for other in others)}
        # A scenario is named as its cell would be in a comparison.
        beneath: dict[str, Any] = {
            key: [shared[key]] for key in shared if key in ("scenario", "policy", "trace.file")
        }
        for name, found in combinations(beneath | dict(given), composer, sweep=True).items():
            if name not in stored and not update:
                raise InputError(f"{path} has no scenario {name}. It has {some_of(stored)}.")
            wanted[name] = wanted.get(name, shared) | {key: found.overrides[key] for key in given}
    applied = {name: composer.compose(values).applied for name, values in wanted.items()}
    composer.refuse_unknown(given, {key for own in applied.values() for key in own})
    return {
        name: replace(
            stored.get(name, BaselineScenario({})),
            keys={key: value for key, value in values.items() if key in applied[name]},
        )
        for name, values in wanted.items()
    }
