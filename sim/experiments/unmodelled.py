"""Finds the settings of a site's files that one scenario's replay does not follow."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import pandas as pd

from sim.config.cell import Cell
from sim.config.schema import Config
from sim.io.files import read_text
from sim.model import keys
from sim.model.cohorts import CHOICES
from sim.model.errors import InputError
from sim.model.workload import optional
from sim.policies import Easy, Fifo, Policy, Priority
from sim.policies.fair_tree import FairTree
from sim.policies.kueue import Kueue
from sim.sites.kueue.manifests import Manifests
from sim.sites.kueue.settings import CONFIGURATION
from sim.sites.settings import MISSING, Reader, Setting, by_label, digest
from sim.sites.slurm.accounting_settings import association_settings, qos_settings
from sim.sites.slurm.associations import read_associations
from sim.sites.slurm.calendar import read_reservations
from sim.sites.slurm.conf import SlurmConf
from sim.sites.slurm.conf_settings import conf_settings
from sim.sites.slurm.nodes import is_slurm_conf, node_groups
from sim.sites.slurm.qos import read_qos
from sim.sites.slurm.site import DEFAULT_QOS, SlurmSite

_CONF_KEYS = {
    Reader.RULES: "site.slurm_conf",
    Reader.FAIR_TREE: "policy.slurm_conf",
    Reader.CLUSTER: "cluster.file",
}
_QOS_KEYS = {Reader.RULES: "site.qos_file", Reader.FAIR_TREE: "policy.qos_file"}
_OUTRANKED_BY = {
    "config.txt": ("slurm.conf",),
    "assoc.txt": ("tree.cfg",),
    "sshare.txt": ("tree.cfg", "assoc.txt"),
}
"""The files of a site's folder that are read only if it lacks these others."""
_WITHOUT_WEIGHTS = (Easy, Fifo, Priority)


_DEFAULTS = {"defaulttime": "time_limit", "defmem": "memory_gb", "defcpu": "cpus"}
"""How the names of Slurm's defaults begin, and the column of the trace that each fills in."""


class SiteFiles(NamedTuple):
    """Slurm's files by the key that names them, and those that a check's keys have replaced."""

    by_key: dict[str, Path]
    replaced: frozenset[Path] = frozenset()

    @classmethod
    def of(cls, config: Config) -> Self:
        named = {
            "site.slurm_conf": config.site.slurm_conf,
            "site.qos_file": config.site.qos_file,
            "accounts.file": config.accounts.file,
        }
        if config.policy.keys() >= {"slurm_conf", "qos_file"}:
            for name in ("slurm_conf", "qos_file"):
                named[f"policy.{name}"] = keys.path(config.policy[name])
        if config.cluster.file and is_slurm_conf(read_text(config.cluster.file)):
            named["cluster.file"] = config.cluster.file
        return cls({key: path for key, path in named.items() if path})

    def in_place_of(self, stored: Self) -> Self:
        """A file that one key has replaced is the site's old one, even if another key reads it."""
        now = {key: path.resolve() for key, path in self.by_key.items()}
        was = {key: path.resolve() for key, path in stored.by_key.items()}
        replaced = (path for key, path in was.items() if now.get(key, path) != path)
        return self._replace(replaced=frozenset(replaced))


class SiteSettings(NamedTuple):
    """The values of a scenario's settings, by label."""

    unmodelled: dict[str, str]
    followed: dict[str, str]
    """These labels are in lower case."""


def site_settings(
    cell: Cell, jobs: pd.DataFrame, files: SiteFiles, folder: Path | None
) -> SiteSettings:
    """`folder` is the site's, if the scenario has one in place of a trace."""
    config, policy = cell.config, cell.new_policy()
    slurm = _OfSlurm(cell, policy, jobs, files)
    found, stated = list(slurm.unfollowed()), slurm.stated
    if isinstance(policy, Kueue) and (path := keys.path(policy.manifests)):
        manifests = Manifests(path)
        rules = list(_rules_with_keys(policy, manifests))
        found += [*manifests.settings.watched, *(one for one, is_given in rules if is_given)]
        stated += [one for one, _ in rules]
    for one in read_reservations(config.site.reservations) if config.site.reservations else ():
        owner = ("reservation", one.name)
        found += [Setting(f"Flags.{flag}", "set", owner=owner) for flag in one.unmodelled_flags]
    used = {path.resolve() for path in files.by_key.values()} | files.replaced
    for path in _outranked(folder) if folder else ():
        (stated if path.resolve() in used else found).append(_as_a_whole(path))
    unmodelled = by_label(found)
    followed = {label.lower(): value for label, value in by_label(stated).items()}
    for label in unmodelled:
        followed.pop(label.lower(), None)
    return SiteSettings(unmodelled, followed)


class _OfSlurm:
    """A modelled setting is followed only if its reader has its file, and jobs to apply it to."""

    def __init__(self, cell: Cell, policy: Policy, jobs: pd.DataFrame, files: SiteFiles) -> None:
        self._config, self._jobs, self._files = cell.config, jobs, files
        self.stated: list[Setting] = []
        """Every setting that `unfollowed` has come across."""
        self._in_use = dict(files.by_key)
        """The files, less those that the replay is given and then does without."""
        if not _has_nodes_of_file(cell):
            self._in_use.pop("cluster.file", None)
        self._keys_given: set[str] = set()
        if isinstance(policy, FairTree):
            self._keys_given = set(
                _given({f.name: getattr(policy, f.name) for f in fields(policy)})
            )
        self._readers = {Reader.RULES}
        """Those of the accounts file."""
        if isinstance(policy, FairTree):
            self._readers.add(Reader.FAIR_TREE)
        if not (type(policy) in _WITHOUT_WEIGHTS or getattr(policy, "manifests", None)):
            self._readers.add(Reader.WEIGHTS)
        conf = cell.config.site.slurm_conf
        self._site = SlurmSite(SlurmConf(conf) if conf else None)
        self._partitions, self._qos, self._users = (
            {name for text in optional(jobs, column).dropna().unique() for name in text.split(",")}
            - {""}
            for column in ("partition", "qos", "user")
        )
        self._gpu_nodes = [node for node in self._site.nodes.values() if node.gpus]

    def unfollowed(self) -> Iterator[Setting]:
        topology = self._config.cluster.topology
        yield from self._of_files(_CONF_KEYS, cache(lambda path: conf_settings(path, topology)))
        yield from self._of_files(_QOS_KEYS, cache(qos_settings))
        if path := self._config.accounts.file:
            for setting in association_settings(path):
                self.stated.append(setting)
                if setting.reader not in self._readers or self._is_idle(setting):
                    yield setting
        yield from self._missing()

    def _of_files(
        self, key_of: Mapping[Reader, str], read: Callable[[Path], list[Setting]]
    ) -> Iterator[Setting]:
        """Each reader may have its own file. Where the files differ, it follows only its own."""
        named: dict[Path, tuple[str, Path]] = {}
        for key in key_of.values():
            if path := self._files.by_key.get(key):
                named.setdefault(path.resolve(), (key, path))
        current = [own for path, own in named.items() if path not in self._files.replaced]
        for number, (key, path) in enumerate(current or named.values()):
            found = [one for one in read(path) if one.reader is Reader.NONE or self._is_idle(one)]
            for reader, readers_key in key_of.items():
                theirs = self._in_use.get(readers_key)
                stated, followed = (
                    [one for one in own if one.reader is reader and not self._is_idle(one)]
                    for own in (read(path), read(theirs) if theirs else [])
                )
                found += _differences(stated, followed)
            self.stated += [] if number else read(path)
            yield from (one._replace(file=key) if number else one for one in found)

    def _is_idle(self, setting: Setting) -> bool:
        """Whether a key overrides the setting, or the replay lacks what it would apply to."""
        (kind, owner), name = setting.owner, setting.name.lower()
        if setting.reader is Reader.FAIR_TREE:
            word = name.rpartition(".")[2].removeprefix("preempt_").replace("_", "")
            words = {name.partition(".")[0], word, f"{owner}.{word}".lower()}
            if not self._keys_given.isdisjoint(words):
                return True
        if setting.reader is Reader.CLUSTER:
            return name == "nodes" and "partition" not in self._config.cluster.hold_to
        for prefix, column in _DEFAULTS.items():  # a recorded job has the old default as its own
            if (
                name.rpartition(".")[2].startswith(prefix)
                and optional(self._jobs, column).notna().any()
            ):
                return True
        if name.startswith(("defmem", "defcpu")) and "cluster.file" not in self._in_use:
            return True
        if kind == "partition":
            return not (self._partitions or self._takes_every_job(owner)) or (
                (name == "qos" and not self._config.site.qos_file)
                or (name in ("allowqos", "denyqos") and not self._qos)
            )
        if kind == "QOS":
            return not self._qos and owner != DEFAULT_QOS
        return kind == "user" and not self._users

    def _takes_every_job(self, partition: str) -> bool:
        """A trace without partitions gets the default one only if that has every node."""
        own = self._site.partitions.get(partition)
        has_all = all(partition in node.partitions for node in self._gpu_nodes)
        return bool(own and own.is_default and has_all)

    def _missing(self) -> Iterator[Setting]:
        """Slurm runs no job whose partition, QOS or association is gone, but a replay does."""
        served = {name for node in self._gpu_nodes for name in node.partitions}
        for name in self._partitions - served if self._site.conf else ():
            yield Setting("Partition", MISSING, owner=("", name))
        if path := self._config.site.qos_file:
            for name in {name.lower() for name in self._qos} - read_qos(path).by_name.keys():
                yield Setting("QOS", MISSING, owner=("", name))
        if (path := self._config.accounts.file) and (
            listing := read_associations(path, read_text(path))
        ):
            listed = {(own.name.lower(), own.parent.lower()) for own in listing if own.is_user}
            pairs = self._jobs[["user", "account"]].dropna().drop_duplicates()
            for user, account in pairs.to_numpy() if listed else ():
                if (pair := (user.lower(), account.lower().rpartition("/")[2])) not in listed:
                    yield Setting("Association", MISSING, owner=("user", " in ".join(pair)))


def _has_nodes_of_file(cell: Cell) -> bool:
    """Whether the cluster has the nodes of a slurm.conf, and not others that keys describe."""
    cluster = cell.config.cluster
    if not (cluster.file and is_slurm_conf(read_text(cluster.file))):
        return False
    return bool(cluster.node_groups == node_groups(cluster.file, cluster.topology))


def _given(values: Mapping[str, Any]) -> Iterator[str]:
    """Spell the keys of `fair_tree` that are set as Slurm would: `bfwindow`, `high.priority`."""
    for key, value in values.items():
        if key in ("qos", "partitions"):
            for owner, own in (value or {}).items():
                yield from (f"{str(owner).lower()}.{name}" for name in _given(own))
        elif value is not None:
            yield key.replace("_", "")


def _differences(stated: list[Setting], followed: list[Setting]) -> Iterator[Setting]:
    """Yield what a file states otherwise than the file that is followed, or leaves out."""
    ours, theirs = (
        {label.lower(): value for label, value in by_label(own).items()}
        for own in (stated, followed)
    )
    yield from (one for one in stated if ours[one.label.lower()] != theirs.get(one.label.lower()))
    yield from (one._replace(value="unset") for one in followed if one.label.lower() not in ours)


def _rules_with_keys(policy: Kueue, manifests: Manifests) -> Iterator[tuple[Setting, bool]]:
    """Yield each setting that the policy has a key for, and whether that key overrides it."""
    for key in (*CHOICES, "max_priority_threshold"):
        first, *rest = key.split("_")
        name, is_given = first + "".join(map(str.title, rest)), getattr(policy, key) is not None
        for queue, rules in manifests.layout.queues:
            owner = ("ClusterQueue", queue.name)
            yield Setting(name, str(getattr(rules, key)), owner=owner), is_given
    if manifests.strategies is not None:
        is_given = policy.fair_sharing is not None or bool(policy.preemption_strategies)
        value = ",".join(manifests.strategies) or "off"
        yield Setting("fairSharing", value, owner=CONFIGURATION), is_given


def _outranked(folder: Path) -> Iterator[Path]:
    for name, better in _OUTRANKED_BY.items():
        if _has(folder, name) and any(_has(folder, other) for other in better):
            yield folder / name


def _has(folder: Path, name: str) -> bool:
    return (folder / name).is_file() and (folder / name).stat().st_size > 0


def _is_from_a_file_beside(setting: Setting) -> bool:
    """gres.conf and the topology serve config.txt and slurm.conf alike."""
    is_rack = (setting.name, setting.owner[0]) == ("Topology", "nodes")
    return is_rack or bool(setting.file) or setting.owner[0] in ("switch", "topology")


def _as_a_whole(path: Path) -> Setting:
    """Sum up all the settings of a file in one digest."""
    try:
        read = conf_settings if path.name == "config.txt" else association_settings
        own = (one for one in read(path) if not _is_from_a_file_beside(one))
        text = repr(list(by_label(own).items())).lower()
    except InputError:  # a replay does not need the file, so it need not be readable
        text = path.read_bytes().hex()
    return Setting(path.name, digest(text), file="the site's folder")
