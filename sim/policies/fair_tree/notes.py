"""What the policy had to assume, and what it leaves out, as sentences for the report."""

from collections.abc import Iterator, Mapping

from sim.model.errors import some_of
from sim.model.units import FOREVER, counted
from sim.policies.fair_tree.bills import Bills
from sim.policies.fair_tree.classes import JobClasses
from sim.policies.fair_tree.priority import Multifactor
from sim.policies.fair_tree.settings import Settings
from sim.policies.fair_tree.site import SlurmConfSettings
from sim.policies.fair_tree.tree import Tree
from sim.policies.view import View
from sim.sites.slurm.billing import CPU, MEMORY, is_counted


def on_files(settings: Settings, site: SlurmConfSettings | None) -> Iterator[str]:
    if site and (listed := "; ".join(site.out_of_range)):
        yield f"Slurm takes its defaults for these, which are out of range: {listed}."
    if settings.sched_interval == FOREVER and settings.scheduler_type != "backfill":
        yield "Both schedulers are turned off, so the main one is run when a job arrives or ends."


def on_jobs(settings: Settings, classes: JobClasses, tree: Tree, view: View) -> Iterator[str]:
    if classes.stood_in:
        yield "Where a job has no QOS, its priority stands in for that of a QOS."
    if classes.undefined:
        yield (
            f"These QOS are not defined, so they have priority 0 and preempt nobody: "
            f"{some_of(sorted(classes.undefined))}. Give policy.qos_file or policy.qos."
        )
    if settings.priority_weight_fairshare and tree.lists_users and tree.unlisted:
        listed = some_of(f"{user or '(blank)'} in {account}" for account, user in tree.unlisted)
        yield f"Users whom the tree does not list get the mean shares in their account: {listed}."
    if view.has_limits and not settings.enforce_limits:
        yield "Limits are applied, though AccountingStorageEnforce does not include them."


def on_usage(settings: Settings, bills: Bills, view: View) -> Iterator[str]:
    if settings.controller_started and not view.epoch_s:
        yield "The trace has no dates, so ticks start at time 0 and not with the controller."
    if not settings.priority_weight_fairshare:
        return
    if bills.by_gpu:
        yield "Usage is billed by GPU where no TRESBillingWeights or slurm.conf says otherwise."
    if count := bills.lacking[CPU]:
        yield f"Usage is billed by GPU in place of CPU for {counted(count, 'job')} without CPUs."
    if count := bills.lacking[MEMORY]:
        yield f"Memory is billed, but the trace gives none for {counted(count, 'job')}."
    if count := bills.free_shards:
        yield f"gres/shard has no weight, so shared GPUs are free for {counted(count, 'job')}."
    weights = [partition.tres_billing_weights for partition in settings.partitions.values()]
    if others := _not_counted(settings.tres_billing_weights, *weights):
        yield f"Jobs are not billed for these, of which the trace says nothing: {others}."
    if bills.inherits_usage:
        yield f"Under fair_tree, a unit of RawUsage counts as {bills.per_raw_usage:.3g} billed."
    if settings.priority_usage_reset_period != "none":
        yield (
            "Usage is reset at midnight: by the trace's clock if it has no zone, or else in UTC."
            if view.epoch_s
            else "The trace has no dates, so for usage resets it begins on a Thursday, 1 January."
        )


def on_priority(settings: Settings, priority: Multifactor) -> Iterator[str]:
    if count := priority.lacking["size"]:
        yield (
            "In the job size factor, a job's part of the GPUs stands in for its part of the CPUs, "
            f"which is not known for {counted(count, 'job')}."
        )
    for tres, words in ((CPU, "CPUs"), (MEMORY, "memory")):
        if count := priority.lacking[tres]:
            yield (
                f"The TRES factor leaves out {words} for {counted(count, 'job')}, as the trace or "
                "the cluster gives none."
            )
    if count := priority.lacking["type"]:
        yield f"No GPU type counts in the TRES factor of {counted(count, 'job')} not held to one."
    if others := _not_counted(settings.priority_weight_tres):
        yield f"The TRES factor leaves out these, of which the trace says nothing: {others}."
    if count := priority.lacking["nice"]:
        yield f"Under priority/basic, the nice value of {counted(count, 'job')} is ignored."


def _not_counted(*weights: Mapping[str, float] | None) -> str:
    weighted = {tres for listed in weights for tres, weight in (listed or {}).items() if weight}
    return some_of(sorted(tres for tres in weighted if not is_counted(tres)))
