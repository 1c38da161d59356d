"""What a policy with budgets had charged each account at any moment, from the tables."""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from sim.analysis.explain.text import gpu_hours, hours, percent
from sim.analysis.timeline import Floats, capacity, jobs_of
from sim.model.accounts import lineage
from sim.model.policy_rules import PARTS_OF_A_GPU, SLURM_MEMORY_S, BudgetRules, ChargeRules
from sim.model.text import listed
from sim.model.units import FOREVER, human_time
from sim.store.run import Run


class Use(NamedTuple):
    """An account's use of its budget at one moment, in GPU-seconds as they were charged."""

    used: float
    promised: float
    """The part of `used` that is protection still to come."""
    budget: float

    @property
    def ratio(self) -> float:
        # Shares are stored as floats. Rounding gives an exact tie back.
        return round(self.used / self.budget, 12) if self.budget else math.inf

    def __str__(self) -> str:
        return percent(self.ratio) if self.budget else "no budget"


class Budgets:
    """Recomputes each account's charges from the attempts and the rules that it recorded."""

    def __init__(self, run: Run, attempts: pd.DataFrame, rules: BudgetRules) -> None:
        self._run, self._attempts, self.rules = run, attempts, rules
        self._rates = _charged(run, attempts, rules.charges)
        self._rates *= np.where(attempts.funded, 1, rules.borrowed_charge)
        offline = run.offline
        self._capacity: float = capacity(run)
        self._offline = np.column_stack([offline.time, offline.repair_gpus + offline.drain_gpus])
        if rules.charges and rules.charges.node_weights:
            self._capacity = math.fsum(rules.charges.node_weights)
            self._offline = np.reshape(rules.charges.offline, (-1, 2))
        self._mean_weight = self._capacity / capacity(run)
        self._codes, self._paths = pd.factorize(attempts.account)

    def at(self, time: int, turn: int = FOREVER) -> dict[str, Use]:
        """Each account's use at this time: before the start with this `turn`, or after them all."""
        attempts, window_s = self._attempts, self.rules.window_s
        granted, released = attempts.granted.to_numpy(), attempts.released.to_numpy()
        just_now = (granted == time) & (attempts.turn.to_numpy() < turn)
        # A job of no length keeps its protection until the pass that started it is over.
        not_over = (released > time) | (just_now & (turn < FOREVER))
        live = np.flatnonzero(((granted < time) | just_now) & not_over)
        left = (attempts.protected_until.to_numpy()[live] - time).clip(min=0)
        to_come = np.where(attempts.unlimited.to_numpy()[live], window_s, left) * self._rates[live]
        to_come *= math.log(2) if self.rules.usage == "decay" else 1
        promised = self._by_account(to_come, live)
        ran = self._by_account(self._rates * self._remembered(granted, released, time), slice(None))
        before_s = float(self._remembered(-math.inf, 0, time))  # for usage from before the trace
        whole, accounts = self._cluster_gpu_s(time), self._run.accounts.fillna({"usage_gpu_s": 0})
        uses = {}
        for row in accounts[accounts.since <= time].itertuples():  # the latest comes last
            path, inherited = row.account, row.usage_gpu_s / SLURM_MEMORY_S * before_s
            used = ran[path] + promised[path] + inherited * self._mean_weight
            uses[path] = Use(used, promised[path], row.share * whole)
        return uses

    def _remembered(self, starts: ArrayLike, ends: ArrayLike, time: int) -> Floats:
        """The seconds that one GPU, held from each start to its end, still counts for."""
        window_s = self.rules.window_s
        ages = (np.maximum(time - np.asarray(edge, float), 0) for edge in (starts, ends))
        if self.rules.usage == "decay":
            first, last = (-window_s * np.exp2(-age / window_s) for age in ages)
        else:
            span_s = window_s if self.rules.usage == "sliding" else time % window_s
            first, last = (np.minimum(age, span_s) for age in ages)
        return np.asarray(first - last)

    def _by_account(self, amounts: Floats, rows: ArrayLike | slice) -> dict[str, float]:
        totals: dict[str, float] = defaultdict(float)
        sums = np.bincount(self._codes[rows], amounts, len(self._paths))
        for path, amount in zip(self._paths, sums.tolist(), strict=True):
            for above in lineage(path):
                totals[above] += amount
        return totals

    def _cluster_gpu_s(self, time: int) -> float:
        starts, lost = self._offline.T
        ends = np.append(starts[1:], FOREVER)[: len(starts)]
        gone = lost @ self._remembered(starts, ends, time)
        return max(1, self._capacity * self.rules.window_s - float(gone))

    # In words.

    def sentence(self, path: str, uses: dict[str, Use]) -> str:
        use = uses[path]
        if not use.budget:
            return f"Account {path} had no budget, so it could only borrow."
        text = f"Account {path} had used {use} of its budget: {hours(use.used)} of "
        text += gpu_hours(use.budget)
        if use.promised:
            text += f", counting {hours(use.promised)} of protection still to come"
        above = [f"{parent} was at {uses[parent]}" for parent in lineage(path)[-2::-1]]
        return text + (f". Above it, {' and '.join(above)}." if above else ".")

    def rule(self) -> str:
        window = human_time(self.rules.window_s)
        span = {
            "sliding": f"over the last {window}",
            "decay": f"over {window}, against usage that halves every {window}",
            "tumbling": f"over {window}, against usage that returns to zero every {window}",
        }[self.rules.usage]
        text = f"A budget is the account's share of the cluster's GPU time {span}."
        if self.rules.borrowed_charge != 1:
            text += f" Borrowed time counts at {self.rules.borrowed_charge:.0%}."
        if self.rules.charges:
            text += _in_words(self.rules.charges)
        if (margin := self.rules.margin) is not None:
            who = "A job" if self.rules.rebalance_surplus else "A job that is funded (under 100%)"
            text += (
                f" {who} may preempt unprotected jobs of accounts that are over {margin:g} "
                "times as far into their budgets."
            )
            if any("/" in path for path in self._paths):
                text += " Two accounts are compared at the level where their paths part."
                if self.rules.by_accounts:
                    text += (
                        " But a funded job may preempt an account that is over its own budget, "
                        "whatever the accounts above them have used (policy.borrowers=preemptible)."
                    )
                elif "borrowers" in self._run.config["policy"]:
                    text += (
                        " That can shield a job that is over budget (policy.borrowers=by_branch)."
                    )
        return " ".join([text, *self.rules.other_rules])


def _charged(run: Run, attempts: pd.DataFrame, charges: ChargeRules | None) -> Floats:
    """What each attempt was charged for a second, had it been funded."""
    jobs = jobs_of(run, attempts.job_id, "gpu_fraction", "kind")
    gpus = attempts.gpus.to_numpy()
    shared = np.round(jobs.gpu_fraction.to_numpy() * PARTS_OF_A_GPU) / PARTS_OF_A_GPU
    rates: Floats = np.where(gpus > 0, gpus, shared)
    if charges is None:
        return rates
    if charges.node_weights:
        rates *= _mean_weights(attempts, np.divide(charges.node_weights, run.info["node_gpus"]))
    requests = run.requests.set_index("job_id").reindex(attempts.job_id)
    names = {"qos": requests.qos.str.lower(), "partition": requests.partition, "kind": jobs.kind}
    for field, factors in charges.factors.items():
        rates *= names[field].map(factors).to_numpy(float, na_value=1)
    stated = attempts.turn.map(dict(charges.by_turn)).to_numpy(float, na_value=np.nan)
    return np.asarray(np.where(np.isnan(stated), rates, stated))


def _mean_weights(attempts: pd.DataFrame, by_node: Floats) -> Floats:
    """The mean weight of each attempt's GPUs, from that of a GPU on each node."""
    nodes, gpus = (
        pa.array(attempts[name], pa.list_(pa.int64())) for name in ("nodes", "node_gpus")
    )
    rows = pc.list_parent_indices(nodes).to_numpy()
    counts = np.maximum(pc.list_flatten(gpus).to_numpy(), 1)  # a share is on one GPU
    weights = counts * by_node[pc.list_flatten(nodes).to_numpy()]
    return np.asarray(np.bincount(rows, weights) / np.bincount(rows, counts))


def _in_words(charges: ChargeRules) -> str:
    weights = [f"{weight:g} on {name}" for name, weight in charges.gpu_weights.items()]
    factors = [
        f"{factor:g} for {field.replace('qos', 'QOS')} {name}"
        for field, named in charges.factors.items()
        for name, factor in named.items()
    ]
    text = f" In budgets and usage, a GPU-hour counts {listed(weights)}." if weights else ""
    return text + (f" Charges are multiplied by {listed(factors)}." if factors else "")
