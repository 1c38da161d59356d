"""What each job asks for besides whole GPUs, with the site's defaults where it does not say."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from sim.model.cluster import Cluster
from sim.model.constraints import names_in, nodes_matching
from sim.model.errors import InputError, some_of
from sim.model.hosts import expand_hosts
from sim.model.units import counted
from sim.model.workload import optional
from sim.scenario.notes import Notes
from sim.scenario.sharing import in_shards
from sim.sites.slurm.partitions import SitePartition
from sim.sites.slurm.site import SlurmSite

BLANKS = {
    **dict.fromkeys(["cpus", "memory_mb", "shards", "nice", "throttle"], 0),
    **dict.fromkeys(["exclusive", "constraint", "reservation", "array", "after", "asked_type"], ""),
    "gpu_fraction": 0.0,
}
"""The columns that a scenario has only if some job needs them, with what the others have there."""
_ROUNDING = 1.001
"""sacct prints memory in rounded units."""


def resolve(jobs: pd.DataFrame, cluster: Cluster, site: SlurmSite, notes: Notes) -> pd.DataFrame:
    """Turn the trace's optional columns into those of BLANKS, and apply the partitions' rules."""
    jobs = jobs.assign(partition=_partitions(jobs.partition, cluster, site, notes))
    if "memory_gb" in jobs:
        jobs = jobs.assign(memory_mb=(jobs.memory_gb * 1024).round()).drop(columns="memory_gb")
    if site.usual:
        jobs = _with_defaults(jobs, cluster, site, notes)
    _note_unknown_amounts(jobs, cluster, notes)
    jobs = _within_recorded_nodes(jobs, cluster, notes)
    if "constraint" in jobs:
        jobs = jobs.assign(constraint=_constraints(jobs.constraint, cluster, notes))
    if "array" in jobs:
        stated = jobs["array"].str.extract(r"(?s)^(.*?)(?:%([0-9]{1,9}))?$")
        throttle = pd.to_numeric(stated[1]).groupby(stated[0]).transform("max")
        jobs = jobs.assign(array=stated[0], throttle=throttle)
    return with_blanks(in_shards(jobs, cluster))


def with_blanks(jobs: pd.DataFrame) -> pd.DataFrame:
    filled = {
        name: jobs[name].fillna(blank).astype("string" if blank == "" else type(blank))
        for name, blank in BLANKS.items()
        if name in jobs
    }
    return jobs.assign(**filled)


def tracking_exclusives(cluster: Cluster, jobs: pd.DataFrame) -> Cluster:
    kinds = frozenset(jobs.exclusive.unique()) - {""} if "exclusive" in jobs else None
    return replace(cluster, exclusives=kinds) if kinds else cluster


def rules_of(partition: str, site: SlurmSite) -> SitePartition | None:
    """The rules of a job's first partition; or else those of the whole cluster."""
    return site.partitions.get(partition.partition(",")[0], site.usual)


def _partitions(named: pd.Series, cluster: Cluster, site: SlurmSite, notes: Notes) -> pd.Series:
    """Put several partitions in the order that Slurm tries them, and fill in the default one.

    A trace that names none at all may just not record them, so it gets the default only if that
    partition has every node.
    """
    if not site.partitions:
        return named

    def tier(name: str) -> int:
        return -site.partitions[name].priority_tier if name in site.partitions else 0

    lists = [text for text in named.dropna().unique() if "," in text]
    named = named.replace({text: ",".join(sorted(text.split(","), key=tier)) for text in lists})
    default = next((name for name, own in site.partitions.items() if own.is_default), None)
    if not (blank := int(named.isna().sum())):
        return named
    has_all = all(default in node.partitions for node in cluster.listed if node.partitions)
    if default and (has_all or blank < len(named)):
        text = f"The default partition, {default}, takes {counted(blank, 'job')} that name none."
        notes.assume("site.slurm_conf", text)
        return named.fillna(default)
    notes.warnings.append(
        f"No partition's rules hold for {counted(blank, 'job')}, as the trace names none for them."
    )
    return named


def _with_defaults(
    jobs: pd.DataFrame, cluster: Cluster, site: SlurmSite, notes: Notes
) -> pd.DataFrame:
    codes, names = jobs.partition.fillna("").factorize()
    rules = [own for name in names if (own := rules_of(name, site))]

    def by_job(values: list[object]) -> pd.Series:
        return pd.Series(np.array(values, object)[codes], jobs.index)

    nodes = jobs.nodes.fillna(np.ceil(jobs.gpus / cluster.gpus_per_node).clip(lower=1))
    found = {"exclusive": by_job([own.exclusive or None for own in rules]).astype("string")}
    per_gpu = by_job([own.cpus_per_gpu for own in rules]).astype(int) * jobs.gpus
    found["cpus"] = per_gpu.astype("Int64").where(per_gpu > 0)
    cpus = optional(jobs, "cpus").fillna(found["cpus"]).fillna(nodes)
    if any(own.default_memory for own in rules):
        per = by_job([own.default_memory and own.default_memory[0] for own in rules])
        each = by_job([own.default_memory and own.default_memory[1] for own in rules])
        units = nodes.mask(per == "cpu", cpus).mask(per == "gpu", jobs.gpus)
        found["memory_mb"] = each.astype(float) * units.astype(float)
    for name, default in found.items():
        given = jobs[name] if name in jobs else pd.Series(None, jobs.index, default.dtype)
        if count := int((given.isna() & default.notna()).sum()):
            jobs = jobs.assign(**{name: given.fillna(default)})
            notes.assume("site.slurm_conf", _DEFAULTED[name].format(counted(count, "job")))
    return _in_whole_cores(jobs, nodes, site, notes)


def _in_whole_cores(
    jobs: pd.DataFrame, nodes: pd.Series, site: SlurmSite, notes: Notes
) -> pd.DataFrame:
    """Slurm gives a job all the threads of each core, unless it hands out CPUs (CR_CPU)."""
    threads = min((node.threads_per_core for node in site.nodes.values() if node.gpus), default=1)
    if (
        threads == 1
        or "cpus" not in jobs
        or "cr_cpu" in site.setting("SelectTypeParameters").lower()
    ):
        return jobs
    cpus = (-(-jobs.cpus // threads) * threads).clip(lower=nodes * threads).where(jobs.cpus.notna())
    if count := int((cpus != jobs.cpus).sum()):
        notes.assume(
            "site.slurm_conf", f"The CPUs of {counted(count, 'job')} are rounded up to whole cores."
        )
    return jobs.assign(cpus=cpus)


_DEFAULTED = {
    "exclusive": "Their partitions give {} their nodes, or their user's, to themselves.",
    "cpus": "The trace gives no CPUs for {}. They get DefCpuPerGPU.",
    "memory_mb": "The trace gives no memory for {}. They get slurm.conf's default.",
}


def _note_unknown_amounts(jobs: pd.DataFrame, cluster: Cluster, notes: Notes) -> None:
    for name, words in (("cpus", "CPUs"), ("memory_mb", "memory")):
        taken = "one on each node" if name == "cpus" else "none"
        count = int(jobs[name].isna().sum()) if name in jobs else len(jobs)
        if count and any(getattr(node, name) for node in cluster.every_node):
            text = f"The trace gives no {words} for {counted(count, 'job')}, so they take {taken}."
            notes.assume("trace.columns", text)


def _within_recorded_nodes(jobs: pd.DataFrame, cluster: Cluster, notes: Notes) -> pd.DataFrame:
    """Fit a job that ran on unequal nodes, of which an even split would overfill the smallest.

    It asks for the smallest one's amount on each. If it had all of them, it gets whole nodes.
    """
    if "node_list" not in jobs or len({(own.cpus, own.memory_mb) for own in cluster.listed}) < 2:
        return jobs
    by_name = {node.name: node for node in cluster.listed}
    spread, ran_on = jobs.node_list[jobs.nodes.fillna(0) > 1].dropna(), {}
    for text in spread.unique():
        with suppress(InputError, KeyError):
            ran_on[text] = [by_name[name] for name in expand_hosts(text, "")]
    lowered = whole = pd.Series(False, jobs.index)
    for name in {"cpus", "memory_mb"}.intersection(jobs):
        has = {text: [getattr(node, name) for node in nodes] for text, nodes in ran_on.items()}
        most = jobs.node_list.map({text: min(own) * len(own) for text, own in has.items()})
        total = jobs.node_list.map({text: sum(own) for text, own in has.items()}).astype(float)
        asked, most = jobs[name].astype(float), most.astype(float)
        over = (most > 0) & (asked > most) & (asked <= total * _ROUNDING)
        lowered, whole = lowered | over, whole | (over & (asked * _ROUNDING >= total))
        jobs = jobs.assign(**{name: jobs[name].mask(over, most.where(over))})
    if lowered.any():
        notes.assume(
            "cluster.file",
            f"Jobs that ran on unequal nodes ({lowered.sum():,}) take at most the smallest one's "
            f"CPUs and memory on each. Those that had all of them ({whole.sum():,}) are exclusive.",
        )
    exclusive = optional(jobs, "exclusive").mask(whole, "node")
    return jobs.assign(exclusive=exclusive) if whole.any() else jobs


def _constraints(stated: pd.Series, cluster: Cluster, notes: Notes) -> pd.Series:
    """Blank the constraints that name something which no node has, and say so."""
    known = {name for node in cluster.listed for name in (node.name, *node.features)}
    unknown = []
    for text in stated.dropna().unique():
        try:
            met = nodes_matching(text, cluster.listed)
        except ValueError:
            raise InputError(f"The constraint {text[:60]!r} is not like (a|b)&!c.") from None
        if not (cluster.listed and (met or names_in(text) <= known)):
            unknown.append(text)
    if unknown:
        notes.warnings.append(
            f"Ignored the constraint of {counted(int(stated.isin(unknown).sum()), 'job')}, as the "
            f"cluster has no such features or nodes: {some_of(sorted(unknown), 4)}."
        )
    return stated.mask(stated.isin(unknown))


def pauses(jobs: pd.DataFrame) -> pd.Series:
    """The seconds for which each job was suspended, going by its recorded runs and duration."""
    runs = jobs.runs.dropna().str.extractall(r"\+(\d+)")[0].astype("int64")
    return (runs.groupby(level=0).sum() - jobs.duration).fillna(0).clip(lower=0).astype("int64")


def with_pauses(jobs: pd.DataFrame, paused: pd.Series, notes: Notes) -> pd.DataFrame:
    """Lengthen each job by its pause, during which it keeps what it holds."""
    if not paused.any():
        return jobs
    text = f"Suspended jobs ({(paused > 0).sum():,}) hold everything for their pause, as idle time."
    notes.assume("trace", text)
    held = jobs.duration + paused
    return jobs.assign(
        duration=held,
        time_limit=jobs.time_limit + paused,
        busy=jobs.busy * (jobs.duration / held).where(paused > 0, 1),
    )
