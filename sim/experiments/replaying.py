"""From a cell and a workload to a Run."""

import time
from dataclasses import asdict, replace
from typing import Any

import pandas as pd

from sim.analysis import gaming, metrics, run_warnings
from sim.config.cell import Cell, Progress
from sim.config.schema import Config
from sim.engine.replay import replay
from sim.engine.setup import Outcome, Setup
from sim.experiments import recorded
from sim.model.accounts import Accounts
from sim.model.units import counted, human_time
from sim.model.workload import Workload
from sim.policies import loading
from sim.policies.base import Policy
from sim.policies.recorded import Recorded
from sim.resources.placement import PLACERS
from sim.scenario.build import Scenario, build
from sim.scenario.checkpoints import recoveries
from sim.store.run import Run
from sim.store.tables import SCHEMAS, conform, empty
from sim.version import __version__


def replay_cell(
    cell: Cell,
    workload: Workload,
    *,
    memory_s: int | None = None,
    shaken: int | None = None,
    progress: Progress | None = None,
) -> Run:
    memory_s = cell.memory_s() if memory_s is None else memory_s
    if isinstance(cell.new_policy(), Recorded):
        scenario = recorded.scenario_of(cell, workload, memory_s)
        outcome = recorded.outcome_of(scenario, cell.config.until_s)
        run = _as_run(cell, scenario, outcome, replay_cpu_s=0.0, recorded=True)
        return _measured(run, scenario, None, cell)
    scenario = build(workload, cell.config, memory_s, shaken)
    turns = 1 if scenario.tactics is None else 2

    def told(turn: int) -> Progress | None:
        return progress and (lambda share: progress((turn + share) / turns))

    run = _replay(cell, workload, scenario, told(0))
    if scenario.tactics is not None and scenario.guests is not None:
        run = replace(run, guests=gaming.serve_guests(run, scenario.guests))
        twin = build(workload, cell.config, memory_s, shaken, honest=True)
        honest = _replay(cell, workload, twin, told(1))
        run = replace(run, gaming=gaming.against_honest(run, honest, scenario.tactics))
    return _measured(run, scenario, shaken, cell)


def _measured(run: Run, scenario: Scenario, shaken: int | None, cell: Cell) -> Run:
    run = replace(run, metrics=metrics.compute(run))
    warnings = [*run_warnings.find(run), *scenario.notes.warnings, *cell.warnings]
    return replace(run, info=run.info | {"shaken": shaken, "warnings": warnings})


def _replay(cell: Cell, workload: Workload, scenario: Scenario, progress: Progress | None) -> Run:
    config, policy = cell.config, cell.new_policy()
    backlog = config.assume.backlog
    setup = Setup(
        jobs=scenario.jobs,
        placer=PLACERS[config.placement.rule](scenario.cluster, config.placement.max_wait_s),
        accounts=scenario.accounts,
        recoveries=recoveries(scenario.jobs),
        abandon_after=config.assume.abandon_after,
        repairs=scenario.repairs,
        backlog_gpus=backlog and backlog * scenario.cluster.gpus,
        limits=config.limits,
        pacing=scenario.pacer,
        epoch_s=int(scenario.source.origin.timestamp()) if scenario.source.origin else 0,
        until=config.until_s,
        exact_causes=config.exact_causes,
    )
    began = time.process_time()
    outcome = replay(setup, policy, cell.label, progress)
    replay_cpu_s = time.process_time() - began

    with loading.blamed_on(policy, lambda: f"Policy {cell.label}"):
        _note_policy(policy, config, workload, scenario)
    planned = (one for one in scenario.repairs.outages if one.kind == "maintenance")
    if late := sum(one.start > outcome.end for one in planned):
        scenario.notes.warnings.append(
            f"The replay ended before {counted(late, 'drain')} of assume.maintenance."
        )
    if outcome.end > scenario.repairs.horizon_s:
        scenario.notes.warnings.append(
            f"The replay outlasts the random outages, which end after "
            f"{human_time(scenario.repairs.horizon_s)}."
        )
    return _as_run(
        cell,
        scenario,
        outcome,
        replay_cpu_s=replay_cpu_s,
        recorded=False,
        policy_rules=asdict(policy.rules_to_explain()),
    )


def _as_run(cell: Cell, scenario: Scenario, outcome: Outcome, **info: object) -> Run:
    return Run(
        **outcome.tables,
        gaming=empty("gaming"),
        guests=empty("guests"),
        accounts=_accounts_table(scenario.accounts),
        info=_info(cell, scenario, outcome) | info,
        config=cell.plain_config(),
    )


def _note_policy(policy: Policy, config: Config, workload: Workload, scenario: Scenario) -> None:
    notes = scenario.notes
    assumed = policy.assumptions()
    for text in [assumed] if isinstance(assumed, str) else assumed:
        notes.assume("policy", str(text))
    if not policy.uses_time_limits:
        notes.assumptions = [one for one in notes.assumptions if one["key"] != "assume.time_limit"]
    elif config.assume.time_limit == "exact" and workload.jobs.time_limit.isna().any():
        notes.warnings.append(
            "True durations stand in for missing time limits. The policy then knows the future, "
            "which flatters backfilling."
        )
    cluster = scenario.cluster
    if config.placement.max_wait_s and cluster.fewest_racks(cluster.nodes) == 1:
        notes.warnings.append("placement.max_wait does nothing without cluster.nodes_per_rack.")


def _info(cell: Cell, scenario: Scenario, outcome: Outcome) -> dict[str, Any]:
    source, cluster = scenario.source, scenario.cluster
    names = [node.name for node in cluster.listed]
    return {
        "version": __version__,
        "policy": cell.label,
        "trace": {
            "name": source.name,
            "format": source.format,
            "generated": source.generated,
            "origin": source.origin and source.origin.isoformat(),
            "skipped": source.skipped | scenario.notes.skipped,
            "noted": source.noted,
        },
        "digests": {"trace": source.sha256, "accounts": scenario.accounts_sha256},
        "jobs_generated": scenario.notes.generated,
        "warmup_s": scenario.warmup_s,
        "span_end_s": int(scenario.jobs.submit.max()) if cell.config.assume.closed_loop else None,
        "end_s": outcome.end,
        "rejected": outcome.rejected,
        "assumptions": scenario.notes.assumptions,
        "nodes_per_rack": cluster.nodes_per_rack,
        "node_names": names if any(names) else None,
        "node_gpus": list(cluster.node_gpus),
    }


def _accounts_table(accounts: Accounts) -> pd.DataFrame:
    rows = []
    for since in [0, *accounts.change_times()]:
        shares = accounts.shares(since)
        rows += [
            (one.path, since, one.weight_at(since), shares[one.path], one.quota, one.usage_gpu_s)
            for one in accounts
        ]
    return conform("accounts", pd.DataFrame(rows, columns=list(SCHEMAS["accounts"])))
