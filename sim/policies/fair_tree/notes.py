"""What the policy had to assume, and what it leaves out, as sentences for the report."""

from collections.abc import Iterator

from sim.model.errors import some_of
from sim.policies.fair_tree.classes import JobClasses
from sim.policies.fair_tree.settings import Settings
from sim.policies.fair_tree.site import SlurmConfSettings
from sim.policies.fair_tree.tree import Tree
from sim.policies.view import View
from sim.sites.slurm.qos import QosFile


def on_files(
    settings: Settings, site: SlurmConfSettings | None, qos: QosFile | None
) -> Iterator[str]:
    if site and (listed := "; ".join(site.unmodelled())):
        yield f"These settings in slurm.conf bear on scheduling and are not modelled: {listed}."
    if site and settings.priority_weight_fairshare and (others := site.billed_otherwise()):
        yield (
            "Usage is billed by GPU, at one rate. slurm.conf bills CPUs, memory or another rate "
            f"in these partitions: {some_of(others)}."
        )
    if qos and qos.unmodelled:
        listed = "; ".join(f"{key} of {some_of(names, 4)}" for key, names in qos.unmodelled.items())
        yield f"These QOS settings are not modelled: {listed}."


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
    if settings.priority_weight_job_size:
        yield "In the job size factor, a job's part of the GPUs stands in for its part of the CPUs."
    if view.has_limits and not settings.enforce_limits:
        yield "Limits are applied, though AccountingStorageEnforce does not include them."
