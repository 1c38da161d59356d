"""`check`: replays a baseline's scenarios, and judges or records their metrics."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from sim.analysis import objectives
from sim.analysis.metrics import named, worsening
from sim.analysis.objectives import Limit, Measure, Verdict
from sim.config.cell import Cell
from sim.config.compose import Composer
from sim.config.grid import Overrides, combinations
from sim.config.scenario_file import with_target_as_policy
from sim.config.schema import STUDY_KEYS
from sim.experiments import aims
from sim.experiments.baseline import (
    BaselineEntry,
    Recorded,
    read_baseline,
    rounded,
    usual_tolerance,
    write_baseline,
)
from sim.experiments.runner import Batch, Execution, Request, copies, runner_for
from sim.model import keys
from sim.model.errors import InputError, some_of
from sim.store.study import Tables

USUAL_METRICS = (
    *("wait_mean_s", "wait_p50_s", "wait_p90_s", "wait_p99_s", "wait_gpu_weighted_s"),
    *("utilization", "goodput", "fragmentation", "fairness_worst", "fairness_jain"),
    *("preemptions", "lost_gpu_hours", "jobs_unfinished", "jobs_abandoned", "jobs_rejected"),
)
_NOT_STORED = tuple(key for key in STUDY_KEYS if key != "replicates")


class Outcome(NamedTuple):
    verdicts: list[Verdict]
    changes: list[Verdict]
    """After an update: how the new values stand to the ones that they replaced."""
    warnings: dict[str, list[str]]


def cache_of(overrides: Overrides) -> Path | None:
    """A check replays everything, unless it is given a folder."""
    given = overrides.get("cache", [None])[0]
    return None if isinstance(given, bool) else keys.path(given)


def check(
    path: Path, overrides: Overrides, composer: Composer, means: Execution, *, update: bool
) -> Outcome:
    """`overrides` lie on top of every scenario. A key with several values names scenarios."""
    if not update and not path.exists():
        raise InputError(f"{path} does not exist. Add update=true to create it.")
    if "objective" in overrides:
        raise InputError("objective does not apply to check. Use sweep.")
    stored = read_baseline(path) if path.exists() else {}
    scenarios = _overlaid(path, stored, overrides, composer, update=update)
    common = {key: values[0] for key, values in overrides.items() if key in _NOT_STORED}
    cells = {
        name: _cell(name, one, common, composer, update=update) for name, one in scenarios.items()
    }
    for name, cell in cells.items():
        asked = objectives.parse_limits("require", cell.config.require)
        aims.check_names("require", [limit.measure for limit in asked], cell)
        limits = dict.fromkeys([*scenarios[name].limits, *asked])
        scenarios[name] = replace(scenarios[name], limits=list(limits))
    requests = [Request(c, copies(c.config.replicates), c.memory_s()) for c in cells.values()]
    with runner_for(means, None) as bench:
        batch = bench.replay(requests)
        digests = {name: bench.source(cell).sha256 for name, cell in cells.items()}
    before = _verdicts({name: scenarios[name] for name in stored}, batch, digests)
    warnings = {name: own[0].warnings for name, own in batch.digests.items()}
    if not update:
        return Outcome(before, [], warnings)
    for error in batch.failures.values():
        raise error
    scenarios = {
        name: _recorded(name, one, batch, digests[name], stored.get(name), composer)
        for name, one in scenarios.items()
    }
    after = _verdicts(scenarios, batch, digests)
    write_baseline(scenarios, path)
    return Outcome(after, [one for one in before if one.status in ("worse", "better")], warnings)


def _overlaid(
    path: Path,
    stored: dict[str, BaselineEntry],
    overrides: Overrides,
    composer: Composer,
    *,
    update: bool,
) -> dict[str, BaselineEntry]:
    for name, scenario in stored.items():
        try:
            composer.refuse_unknown(scenario.keys, composer.compose(scenario.keys).applied)
        except InputError as error:
            raise InputError(f"{path}, scenario {name}: {error}") from error
    given = {key: values for key, values in overrides.items() if key not in _NOT_STORED}
    given = with_target_as_policy(given)
    single = {key: values[0] for key, values in given.items() if len(values) == 1}
    wanted = {name: one.keys | single for name, one in stored.items()}
    if not stored or len(single) < len(given):
        first, *others = [one.keys for one in stored.values()] or [{}]
        shared = {k: v for k, v in first.items() if all(one.get(k) == v for one in others)}
        for name, chosen in _combinations(given, shared, composer).items():
            if name not in stored and not update:
                raise InputError(f"{path} has no scenario {name}. It has {some_of(stored)}.")
            wanted[name] = wanted.get(name, shared) | chosen
    applied = {name: composer.compose(values).applied for name, values in wanted.items()}
    composer.refuse_unknown(given, {key for own in applied.values() for key in own})
    return {
        name: replace(
            stored.get(name, BaselineEntry({})),
            keys={key: value for key, value in values.items() if key in applied[name]},
        )
        for name, values in wanted.items()
    }


def _combinations(
    given: Overrides, shared: dict[str, Any], composer: Composer
) -> dict[str, dict[str, Any]]:
    """Each is named as its cell would be in a comparison."""
    beneath = {key: [value] for key, value in shared.items() if key in ("scenario", "policy")}
    beneath |= {"trace.file": [shared["trace.file"]]} if "trace.file" in shared else {}
    found = combinations(beneath | dict(given), composer, sweep=True)
    return {label: {key: own.overrides[key] for key in given} for label, own in found.items()}


def _cell(
    name: str, scenario: BaselineEntry, common: dict[str, Any], composer: Composer, *, update: bool
) -> Cell:
    """The recorded warm-up holds, so that a change of window does not change the measured jobs."""
    written, policy, _ = composer.compose(scenario.keys | common)
    if not update and written["warmup"] == "auto" and scenario.warmup_s is not None:
        written = written | {"warmup": f"{scenario.warmup_s}s"}
    return Cell.parse(name, written, given=policy.given)


def _verdicts(
    scenarios: dict[str, BaselineEntry], batch: Batch, digests: dict[str, str]
) -> list[Verdict]:
    found = []
    for name, scenario in scenarios.items():
        found.append(_of_trace(name, scenario, digests[name]))
        if name in batch.failures:
            found.append(Verdict(name, "replay", "error", detail=str(batch.failures[name])))
            continue
        tables = _tables(batch, name)
        if not scenario.metrics and not scenario.limits:
            found.append(Verdict(name, "metrics", "missing", detail="None is recorded."))
        found += [_of_metric(name, *item, tables) for item in scenario.metrics.items()]
        found += [one for limit in scenario.limits for one in _of_limit(name, limit, tables)]
    return found


def _tables(batch: Batch, name: str) -> Tables:
    return batch._replace(tasks={name: batch.tasks[name]}).tables()


def _of_trace(name: str, scenario: BaselineEntry, digest: str) -> Verdict:
    if digest == scenario.trace_sha256:
        return Verdict(name, "trace", "ok")
    was = (scenario.trace_sha256 or "not recorded")[:12]
    detail = f"The trace has changed: its SHA-256 was {was}, and is {digest[:12]}."
    return Verdict(name, "trace", "trace", detail=detail)


def _of_metric(name: str, measure: Measure, recorded: Recorded, tables: Tables) -> Verdict:
    new = rounded(measure.estimates(tables)["mean"][name])
    verdict = Verdict(name, str(measure), "missing", measure.metric, recorded.value, new)
    if not math.isfinite(new):
        return verdict._replace(detail="It is missing from the results, or NaN.")
    if not (worse := recorded.worse or named(measure.metric).worse):
        raise InputError(f"Scenario {name}: {measure} needs `worse: higher` or `worse: lower`.")
    if math.isnan(recorded.value):
        return verdict._replace(detail="Its recorded value is missing, or NaN.")
    allowed = recorded.allowed(measure.metric, len(tables.results))
    change = rounded(worsening(worse, new - recorded.value), 9)
    status = "worse" if change > allowed else "better" if -change > allowed else "ok"
    return verdict._replace(status=status, allowed=allowed, excess=change - allowed)


def _of_limit(name: str, given: Limit, tables: Tables) -> Iterator[Verdict]:
    for limit in given.each(tables):
        new = float(limit.measure.estimates(tables)["mean"][name])
        verdict = Verdict(
            name, str(limit), "ok", limit.measure.metric, new=new, allowed=limit.bound
        )
        if math.isnan(new):
            yield verdict._replace(
                status="missing", detail="It is missing from the results, or NaN."
            )
        else:
            status = "ok" if limit.holds(new) else "limit"
            yield verdict._replace(status=status, excess=limit.excess(new))


def _recorded(
    name: str,
    scenario: BaselineEntry,
    batch: Batch,
    digest: str,
    earlier: BaselineEntry | None,
    composer: Composer,
) -> BaselineEntry:
    """A tolerance that is not the usual one for its old value is the user's, and stays."""
    tables = _tables(batch, name)
    count = len(tables.results)
    was = int(composer.compose(earlier.keys).written["replicates"]) if earlier else count
    metrics = {}
    for given, old in (scenario.metrics or {Measure(m): Recorded() for m in USUAL_METRICS}).items():
        usual = usual_tolerance(given.metric, old.value, old.spread, was)
        is_own = old.tolerance is not None and old.allowed(given.metric, was) != usual
        is_own |= str(old.tolerance).endswith("%")
        for measure in given.each(tables):
            mean, _, spread = measure.estimates(tables).loc[name]
            value, spread = rounded(mean), rounded(spread, 3)
            tolerance = usual_tolerance(measure.metric, value, spread, count)
            if not math.isnan(value):
                metrics[measure] = Recorded(
                    value, spread, old.tolerance if is_own else tolerance, old.worse
                )
            elif scenario.metrics:
                raise InputError(f"Scenario {name}: {measure} has no value to record.")
    warmup_s = batch.digests[name][0].warmup_s
    return BaselineEntry(
        scenario.keys | {"replicates": count}, digest, warmup_s, metrics, scenario.limits
    )
