"""Warns where a what-if key could not have its effect in a replay."""

from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from sim.config.schema import Config
from sim.experiments import idle_nodes
from sim.model import keys
from sim.model.errors import some_of
from sim.model.limits import THROTTLE
from sim.policies.base import Policy
from sim.policies.fair_tree import FairTree
from sim.policies.fair_tree.settings import resolve
from sim.policies.fair_tree.site import SlurmConfSettings
from sim.scenario.build import Scenario

_MOSTLY = 0.5


def find(
    config: Config,
    scenario: Scenario,
    policy: Policy,
    jobs: pd.DataFrame,
    idle: Sequence[Mapping[str, object]],
) -> Iterator[str]:
    """`jobs` is the replay's table, and `idle` its idle nodes."""
    has_manifests = bool(config.policy.get("manifests"))
    if config.accounts.share:
        yield from _of_shares(config, scenario, policy, has_manifests=has_manifests)
    if not (count := config.cluster.add.nodes):
        return
    for own in (own for own in idle if own["added"]):
        yield idle_nodes.sentence(own, count, scenario.source.format)
    has_quotas = bool(scenario.accounts.own_quotas())
    if has_manifests:
        yield (
            "The added nodes bring no quota: Kueue admits only what its manifests' nominalQuota "
            "allows, so they stand idle beyond that. Raise it in a copy, and give that as "
            "policy.manifests."
        )
    elif (
        has_quotas
        and policy.rules_to_explain().uses_account_quotas
        and not config.cluster.add.quotas
    ):
        yield (
            "The added nodes bring no quota, so they stand idle beyond the accounts' quotas. "
            "cluster.add.quotas=true shares them out."
        )
    yield from _of_limits(scenario, jobs)


def _of_shares(
    config: Config, scenario: Scenario, policy: Policy, *, has_manifests: bool
) -> Iterator[str]:
    if config.limits.quotas and scenario.accounts.own_quotas():
        return  # the quotas follow the shares, and cap the accounts under any policy
    if has_manifests:
        why = "Kueue takes its quotas and weights from policy.manifests"
    elif policy.rules_to_explain().ignores_shares:
        why = "this policy ignores shares"
    elif _weighs_no_fair_share(policy):
        why = "Slurm's priorities give fair share no weight here (policy.priority_weight_fairshare)"
    else:
        return
    yield f"accounts.share changes no schedule, as {why}. Only fairness is judged by it."


def _weighs_no_fair_share(policy: Policy) -> bool:
    if not isinstance(policy, FairTree):
        return False
    conf = keys.path(policy.slurm_conf)
    settings = resolve(policy, SlurmConfSettings(conf).values if conf else {})
    return not settings.priority_weight_fairshare


def _of_limits(scenario: Scenario, jobs: pd.DataFrame) -> Iterator[str]:
    """Caps do not grow with the cluster, so jobs may wait under them beside free nodes."""
    classes, waited = scenario.limits.in_force(), (jobs.wait - jobs.hold).sum()
    if not classes or not waited or (share := jobs.wait_policy.sum() / waited) < _MOSTLY:
        return
    held = scenario.jobs.job_id.map(jobs.wait_policy.set_axis(jobs.job_id))
    longest = held.groupby(scenario.jobs.limit_class).sum().sort_values(ascending=False)
    caps = dict.fromkeys(
        f"{claim.limit.name} ({claim.limit.setting})"
        for number in longest.index[longest > 0]
        for option in classes[number]
        for claim in option.claims
        if claim.enforced and claim.limit.kind != THROTTLE
    )
    if caps:
        yield (
            f"More nodes may not help: for {share:.0%} of the waiting there was room, but a limit "
            f"or the policy held the job. Limits do not grow with the cluster: {some_of(caps, 3)}."
        )
