"""Reads the site's files, and reports each setting in them that a replay leaves out."""

from collections.abc import Iterator

import pandas as pd

from sim.config.schema import Config
from sim.model.cluster import Cluster
from sim.model.errors import some_of
from sim.model.units import counted
from sim.scenario.notes import Notes
from sim.sites.accounts_file import AccountsFile
from sim.sites.slurm.conf import SlurmConf
from sim.sites.slurm.inventory import unmodelled
from sim.sites.slurm.qos import read_qos
from sim.sites.slurm.site import DEFAULT_QOS, SlurmSite

_Touched = Iterator[tuple[str, "pd.Series[bool]"]]
"""Settings that are not modelled, each with the jobs that it bears on."""


def read_site(config: Config, accounts: AccountsFile | None) -> SlurmSite:
    files = config.site
    return SlurmSite(
        SlurmConf(files.slurm_conf) if files.slurm_conf else None,
        read_qos(files.qos_file) if files.qos_file else None,
        accounts.limits if accounts else None,
    )


def note_site(site: SlurmSite, jobs: pd.DataFrame, cluster: Cluster, notes: Notes) -> None:
    """Warn of the settings that touch some job, and list the others among the assumptions."""
    notes.warnings += site.conf.warnings if site.conf else ()
    if not cluster.listed and (count := sum(node.gpus > 0 for node in site.nodes.values())):
        notes.warnings.append(
            f"The cluster is made from keys, and not from the site's {counted(count, 'GPU node')}. "
            "So it lacks their sizes, GPU types, CPUs, memory and partitions. To keep those, give "
            "slurm.conf as cluster.file, and change the nodes there or with cluster.add."
        )
    touched = [*_of_conf(site, jobs), *_of_qos(site, jobs), *_of_associations(site, jobs)]
    counts = {setting: int(marked.sum()) for setting, marked in touched}
    bearing = sorted((item for item in counts.items() if item[1]), key=lambda item: -item[1])
    if bearing:
        listed = "; ".join(f"{setting} ({counted(count, 'job')})" for setting, count in bearing)
        notes.warnings.append(f"These settings of the site are not modelled: {listed}.")
    if idle := "; ".join(setting for setting, count in counts.items() if not count):
        notes.assume("site", f"These settings are not modelled, and touch no job here: {idle}.")
    if any(site.every_cap()) and not site.enforces_limits:
        text = "The limits of QOS and associations are off, as AccountingStorageEnforce lacks them."
        notes.assume("site.slurm_conf", text)
    if site.qos:
        _note_qos_names(site, jobs, notes)


def _note_qos_names(site: SlurmSite, jobs: pd.DataFrame, notes: Notes) -> None:
    assert site.qos is not None
    names = jobs.qos.str.lower()
    if (blank := int((names == "").sum())) and site.qos.caps.get(DEFAULT_QOS):
        text = f"The limits of QOS {DEFAULT_QOS} hold for {counted(blank, 'job')} without a QOS."
        notes.assume("site.qos_file", text)
    if len(unknown := names[(names != "") & ~names.isin(list(site.qos.caps))]):
        notes.warnings.append(
            f"No QOS limit holds for {counted(len(unknown), 'job')}, whose QOS the site's file "
            f"lacks: {some_of(sorted(unknown.unique()))}."
        )


def _in_partitions(jobs: pd.DataFrame, names: set[str]) -> pd.Series:
    listed = jobs.partition.unique()
    return jobs.partition.isin([own for own in listed if not names.isdisjoint(own.split(","))])


def _of_conf(site: SlurmSite, jobs: pd.DataFrame) -> _Touched:
    """A setting of some nodes bears on the jobs of their partitions, and on those of none."""
    for setting, partitions, nodes in unmodelled(site.conf) if site.conf else ():
        having = [site.nodes[name] for name in nodes if name in site.nodes]
        names = {*partitions, *(name for node in having for name in node.partitions)}
        if any(node.gpus for node in having):
            names.add("")
        yield setting, _in_partitions(jobs, names) | (not (partitions or nodes))


def _of_qos(site: SlurmSite, jobs: pd.DataFrame) -> _Touched:
    for setting, names in site.qos.unmodelled.items() if site.qos else ():
        partitions = {name for name, own in site.partitions.items() if own.qos in names}
        own = jobs.qos.str.lower().replace("", DEFAULT_QOS).isin(names)
        yield f"{setting} of QOS {some_of(names, 4)}", own | _in_partitions(jobs, partitions)


def _of_associations(site: SlurmSite, jobs: pd.DataFrame) -> _Touched:
    if not (site.associations and site.associations.unmodelled):
        return
    owners = jobs.groupby(["account", "user"]).indices
    for setting, having in site.associations.unmodelled.items():
        marked, listed = pd.Series(False, jobs.index), set(having)
        for (path, user), rows in owners.items():
            names = ["root", *path.split("/")]
            marked.iloc[rows] = any({(name, ""), (name, user)} & listed for name in names)
        whose = some_of(
            (f"{user} in {account}" if user else account for account, user in having), 4
        )
        yield f"{setting} of {whose}", marked
