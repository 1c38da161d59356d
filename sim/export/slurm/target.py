"""Translates a cell for Slurm: a patch of slurm.conf, two scripts, and the resulting files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sim.config.cell import Cell
from sim.config.schema import Config
from sim.export import diffs, omissions
from sim.export.caps import GPUS, Caps, Partitions
from sim.export.slurm.commands import NEEDS_CLUSTER, Commands
from sim.export.slurm.conf_lines import ConfLines, word
from sim.export.slurm.conf_text import MAIN, ConfText
from sim.export.slurm.database import Database, read_database
from sim.export.slurm.options import BY_PRIORITY, SlurmOptions
from sim.export.slurm.qos_levels import set_qos
from sim.export.slurm.tree import Tree
from sim.export.subject import Subject
from sim.export.target import AFTER, Option, Routing, Translation, under
from sim.io.files import read_text
from sim.model.errors import some_of
from sim.model.units import FOREVER, MINUTE
from sim.policies import FairShare, FairTree, Kueue, Partition
from sim.policies.fair_tree.settings import Settings, resolve
from sim.policies.fair_tree.site import SlurmConfSettings
from sim.scenario.build import Scenario
from sim.sites.slurm.billing import GPU
from sim.sites.slurm.conf import SlurmConf
from sim.sites.slurm.qos import read_qos

PATCH = "slurm.conf.diff"
_TREE, _QOS = "tree.cfg", "qos.txt"
_NEW_PARTITION = "gpu"


class SlurmTarget:
    name, policy = "Slurm", "fair_tree"

    def __init__(self, subject: Subject, scenario: Scenario) -> None:
        self._cell, self._scenario = subject.cell, scenario
        self._policy = subject.cell.new_policy()
        own, site = subject.cell.config, subject.site.config
        present_conf, present_qos = _files_of(site)
        conf, qos = (
            ours or theirs for ours, theirs in zip(_files_of(own), _files_of(site), strict=True)
        )
        self._conf = SlurmConf(conf) if conf else None
        self._present_conf = SlurmConf(present_conf) if present_conf else None
        self._before = read_database(site.accounts.file, present_qos)
        self._before.cluster = self._before.cluster or (
            self._conf.get("clustername").lower() if self._conf else ""
        )
        self._own = read_database(own.accounts.file, qos)
        self._values = dict(SlurmConfSettings(conf).values) if conf else {}
        self._values["qos"] = read_qos(qos).by_name if qos else {}
        self._options = SlurmOptions(subject.cell, scenario, self._settings({}))
        tree = site.accounts.file if self._before.is_listed else None
        self._files = {"slurm.conf": present_conf, "associations": tree, "QOS": present_qos}
        self.present_files = [path for path in self._files.values() if path]

    def choices(self) -> list[list[Option]]:
        return self._options.choices

    def reading(self, after: Path) -> Cell:
        files = {"slurm_conf": str(after / MAIN), "qos_file": str(after / _QOS)}
        policies = (self._cell.config.policy, self._values)
        started = next(filter(None, (own.get("controller_started") for own in policies)), None)
        accounts = {"file": str(after / _TREE)}
        if self._own.is_listed:
            accounts["unknown"] = self._cell.written["accounts"]["unknown"]
        keys = files | {"controller_started": started and str(started)}
        return under(self._cell, self.policy, keys, site=files, accounts=accounts)

    def translate(self, keys: Mapping[str, Any]) -> Translation:
        found = Translation(omitted=list(self._options.omitted))
        was, wanted = self._settings({}), self._settings(keys)
        database = self._merged(found)
        tree = self._set_tree(database, found)
        found.routing = Routing(tree.routes)
        jobs = self._scenario.jobs
        set_qos(database, (was, wanted), jobs, found, by_priority=BY_PRIORITY in keys)
        lines = ConfLines(self._conf, was, wanted)
        if tree.has_caps:
            lines.enforce_limits()
            lines.track([GPU])
        self._write_conf(lines, wanted, found)
        self._write_scripts(database, found)
        found.notes += tree.notes
        self._explain(lines, wanted, found)
        return found

    def _settings(self, keys: Mapping[str, Any]) -> Settings:
        others = (BY_PRIORITY, "slurm_conf", "qos_file")  # the files have been read
        given = {key: value for key, value in keys.items() if key not in others}
        return resolve(FairTree(**given), self._values)

    def _merged(self, found: Translation) -> Database:
        """The present database, with whatever the cell's own listings say laid over it."""
        database, own = self._before.copy(), self._own.copy()
        database.qos |= own.qos
        for holder, options in own.associations.items() if own.is_listed else ():
            unseen = {
                key: value
                for key, value in database.associations.get(holder, {}).items()
                if own.columns is not None and key not in own.columns
            }
            database.associations[holder] = unseen | options
        limited = (
            holder.user or holder.account
            for holder, options in database.associations.items()
            if any(key.startswith(("grp", "max")) for key in options)
        )
        if not own.is_listed and (names := some_of(limited)):
            found.notes.append(f"The cell ran without the site's limits on {names}. They stay.")
        return database

    def _set_tree(self, database: Database, found: Translation) -> Tree:
        policy, accounts, limits = self._policy, self._scenario.accounts, self._cell.config.limits
        tree = Tree(database, self._scenario, is_slurms=self._own.is_listed)
        tree.set_shares(equal_users=isinstance(policy, FairShare))
        caps = Caps(self._cell, self._scenario, of_tree=not self._own.is_listed)
        unused = {"max_protection_s": "max_protection"} if isinstance(policy, FairShare) else {}
        if isinstance(policy, Partition):
            for path, gpus in Partitions().quotas(self._scenario).items():
                caps.add(path, GPUS, gpus)
        elif isinstance(policy, Kueue) and not policy.manifests:
            unused = {"lending_limit": "lending_limit"}
            for one in accounts:
                if one.borrowing_limit is not None and one.quota is not None:
                    caps.add(one.path, GPUS, one.quota + one.borrowing_limit)
        tree.set_caps(caps)
        if limits.max_time_s < FOREVER:
            tree.set_max_time(limits.max_time_s)
            found.omitted += ["the seconds of limits.max_time"] * bool(limits.max_time_s % MINUTE)
        found.omitted += [*caps.omitted, *omissions.of_accounts(accounts, unused)]
        names = {own.account for own in database.associations}
        kept = names - {*tree.routes.values(), *(one.name for one in accounts), "root"}
        if kept:
            found.notes.append(
                f"Accounts that the cell lacks stay as they are: {some_of(sorted(kept))}."
            )
        return tree

    def _write_conf(self, lines: ConfLines, wanted: Settings, found: Translation) -> None:
        text = ConfText(self._conf)
        names = list(self._values.get("partitions", ()))
        if not names:  # billing is set on partitions, so there must be some
            listed = self._scenario.jobs.partition.fillna("").unique()
            used = {name for own in listed for name in own.split(",")}
            names = sorted({name or _NEW_PARTITION for name in used})
            for name in names:
                text.set("Nodes", "ALL", word("partition", name))
            text.set("Default", "YES", _NEW_PARTITION if "" in used else names[0])
            found.notes.append(
                "The PartitionName lines stand for your own. Add their other settings to those."
            )
        lines.set_partitions(names)
        asked = [name for name in wanted.partitions if name not in names]
        found.omitted += [f"the settings of partition {name}, which is unknown" for name in asked]
        found.omitted += lines.inexact
        for (partition, key), value in lines.lines.items():
            text.set(key, value, partition)
        before, after = ConfText(self._present_conf).files(), text.files()
        patch = "".join(diffs.patch(name, before.get(name, ""), after[name]) for name in after)
        found.changes += _conf_changes(self._conf, lines)
        if self._conf and self._present_conf and self._conf.sha256 != self._present_conf.sha256:
            found.changes += [f"slurm.conf: whatever else {self._conf.path} changes"] * bool(patch)
        found.files |= {PATCH: patch} if patch and self._present_conf else {}
        found.files[f"{AFTER}/{MAIN}"] = text.whole()
        for name in ("gres.conf", "topology.conf", "topology.yaml"):
            if path := self._conf and self._conf.beside(name):
                is_yaml = name.endswith(".yaml")
                whole = read_text(path) if is_yaml else ConfText(SlurmConf(path)).whole()
                found.files[f"{AFTER}/{name}"] = whole

    def _write_scripts(self, database: Database, found: Translation) -> None:
        commands = Commands(self._before, database)
        changes = commands.changes
        found.omitted += [f"{key} in the cell's listings" for key in sorted(commands.omitted)]
        found.changes += [change.said for change in changes]
        found.files |= {
            f"{AFTER}/{_TREE}": database.dump(),
            f"{AFTER}/{_QOS}": database.qos_table(),
        }
        if changes:
            label, given = self._cell.label, "" if database.cluster else "CLUSTER=NAME "
            first = [NEEDS_CLUSTER] * bool(given)
            do, undo = [one.do for one in changes], [one.undo for one in reversed(changes)]
            found.add_scripts(f"Slurm's accounts and QOS for {label}", first, do, undo)
            found.steps.append(f"As a Slurm administrator, run `{given}sh apply.sh`.")
            found.way_back.append(f"As a Slurm administrator, run `{given}sh undo.sh`.")
        for what in ("associations", "QOS"):
            is_touched = any(one.said.startswith("QOS") == (what == "QOS") for one in changes)
            if is_touched and not self._files[what]:
                found.notes.append(
                    f"No file gave the present {what}, so the scripts are for a Slurm that has "
                    "only its default ones. If yours has others, undo.sh can delete them: export "
                    "from a folder that `schedsim collect` wrote instead."
                )

    def _explain(self, lines: ConfLines, wanted: Settings, found: Translation) -> None:
        conf, changed = self._present_conf, {key for _, key in lines.lines}
        if conf is None or PATCH in found.files:
            restart = "Copy it to every node, and restart slurmctld."
            step, back = (f"{text}. {restart}" for text in _conf_steps(conf))
            # sacctmgr knows a resource only once slurmctld has it. Otherwise the database goes
            # first, as slurmctld may need its accounts and QOS.
            is_first = "AccountingStorageTRES" in changed
            found.steps.insert(0 if is_first else len(found.steps), step)
            found.way_back.insert(len(found.way_back) if is_first else 0, back)
        if "slurmdbd" not in (conf.get("accountingstoragetype") if conf else ""):
            found.notes.append("Shares, QOS and limits need accounting through slurmdbd.")
        if "AccountingStorageEnforce" in changed:
            found.notes.append(
                "AccountingStorageEnforce turns on every limit in the database, and Slurm then "
                "refuses the jobs of users without an association."
            )
        if conf and changed & {"TRESBillingWeights", "PriorityDecayHalfLife"}:
            found.notes.append(
                "Slurm keeps the usage that it has counted so far, in the old billing, until it "
                "decays. The way back restores the settings, and not the usage."
            )
        if "PreemptType" in changed and wanted.preempt_type != "none":
            found.notes.append(
                "A preempted job is requeued, and starts from its own checkpoint if any."
            )
            if not self._scenario.jobs.preemptible.all():
                found.omitted.append("the mark of jobs that may not be preempted")


def _conf_steps(conf: SlurmConf | None) -> tuple[str, str]:
    """How to change slurm.conf, and how to change it back."""
    if conf is None:
        return f"Keep a copy of slurm.conf, and merge {AFTER}/{MAIN} into it", "Put back that copy"
    if conf.is_from_scontrol:
        by_hand = f"Make the changes in {PATCH} by hand, as no slurm.conf was given"
        return by_hand, f"In slurm.conf, put back the values that {PATCH} marks with a minus"
    patch = "In the folder of slurm.conf, run `patch --binary -p0"
    return f"{patch} < {PATCH}`", f"{patch} -R < {PATCH}`"


def _files_of(config: Config) -> tuple[Path | None, Path | None]:
    """A cell's slurm.conf and QOS. `fair_tree` may have others than the site's."""
    conf, qos = (config.policy.get(key) for key in ("slurm_conf", "qos_file"))
    return (
        Path(conf).expanduser() if conf else config.site.slurm_conf,
        Path(qos).expanduser() if qos else config.site.qos_file,
    )


def _conf_changes(conf: SlurmConf | None, lines: ConfLines) -> list[str]:
    entries = conf.entries("partitionname") if conf else ()
    partitions = {line.values["partitionname"]: line.values for line in entries}
    changes = []
    for (partition, key), value in lines.lines.items():
        was = partitions.get(partition, {}).get(key.lower(), "")
        was = conf.get(key.lower()) if conf and not partition else was
        if value != was:
            place = f"Partition {partition}" if partition else MAIN
            changes.append(f"{place}: {key}={value}" + f" (was {was or 'not set'})" * bool(conf))
    return changes
