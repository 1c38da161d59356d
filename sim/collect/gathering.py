"""Gathers the files of a site folder, and says what is lost with each one that cannot be had."""

import re
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import time

from sim.collect import conf_files
from sim.collect.commands import CommandFailed, Slurm, slurm_date
from sim.collect.jobs import fetch_jobs
from sim.collect.listing import SEPARATOR, Listing
from sim.io.files import read_text
from sim.model.errors import InputError
from sim.model.units import DAY, counted

Files = dict[str, str | Listing]
"""The content of a site folder, by file name."""

_RACKS = "which nodes share a switch"
HOLDS = {
    "jobs.txt": "the jobs",
    "config.txt": "the settings in force",
    "slurm.conf": "the settings, nodes and partitions as written",
    "gres.conf": "the GPU types that slurm.conf leaves out",
    "topology.conf": _RACKS,
    "topology.yaml": _RACKS,
    "epoch.txt": "the time of collection",
    "squeue.txt": "the jobs that wait or run now",
    "nodes.txt": "the nodes' present sizes and states",
    "partitions.txt": "the partitions' present limits and states",
    "sshare.txt": "each account's recent usage, which sets its fair share",
    "assoc.txt": "the accounts' shares and limits",
    "tree.cfg": "the accounts' shares and limits",
    "qos.txt": "each QOS's priority and limits",
    "events.txt": "drains and downtime, which leaves the cluster too large",
    "reservations.txt": "maintenance and reservations, which leaves the cluster too large",
}
"""Every file that a folder may have, and what a replay lacks without it."""

_QUEUE = (
    *("JobID", "JobArrayID", "ArrayJobID", "ArrayTaskID", "Name", "UserName", "Account"),
    *("Partition", "QOS", "State", "Reason", "PriorityLong", "SubmitTime", "EligibleTime"),
    *("AccrueTime", "StartTime", "EndTime", "TimeLimit", "TimeUsed", "NumNodes", "NumCPUs"),
    *("NumTasks", "cpus-per-task", "MinCpus", "MinMemory", "tres-alloc", "tres-per-node"),
    *("tres-per-job", "tres-per-task", "cpus-per-tres", "mem-per-tres", "OverSubscribe"),
    *("Dependency", "Reservation", "Feature", "ReqNodes", "NodeList", "SchedNodes", "Nice"),
    "RestartCnt",
)
_ASSOCIATIONS = (
    *("ID", "Account", "User", "ParentName", "Partition", "Share", "Priority", "QOS", "DefaultQOS"),
    *("GrpTRES", "GrpTRESMins", "GrpTRESRunMins", "GrpJobs", "GrpJobsAccrue", "GrpSubmit"),
    *("GrpWall", "MaxJobs", "MaxJobsAccrue", "MaxSubmit", "MaxTRES", "MaxTRESPerNode"),
    *("MaxTRESMins", "MaxWall"),
)
_EVENTS = ("NodeName", "Start", "End", "State", "Reason", "User", "TRES")
_RESERVATIONS = (
    *("Cluster", "ID", "Name", "Start", "End", "NodeName", "Flags", "TRES", "Associations"),
)
_SACCTMGR = ("sacctmgr", "--readonly", "--parsable2")
_ANNOUNCED_S = 365 * DAY
"""How far ahead to look for reservations."""


class Gathering:
    """One collection from one cluster. Only a failure to get the jobs is an error."""

    def __init__(self, slurm: Slurm) -> None:
        self.files: Files = {}
        self._slurm = slurm
        self._failures: dict[str, str] = {}
        self._settings: dict[str, str] = {}
        self._private: list[str] = []
        """What the site may have kept from this user."""

    def gather(self, since: int, before: int | None, now: int, chunk_s: int) -> None:
        """Take the jobs, and at once the queue, so that little changes between the two."""
        self.files["jobs.txt"] = fetch_jobs(self._slurm, since, before, now, chunk_s)
        self._present_state()
        self._configuration()
        self._database(since, now)
        if "tree.cfg" not in self.files:  # only administrators get that, and they see everything
            self._private = self._private_data()

    def warnings(self) -> list[str]:
        found = list(self._slurm.warnings)
        for name, why in self._failures.items():
            others = [n for n in self.files if HOLDS[n] == HOLDS[name]]
            lost = f"{others[0]} has" if others else "Missing:"
            found.append(f"No {name}. {why} {lost} {HOLDS[name]}.")
        for name, content in self.files.items():
            if isinstance(content, Listing) and content.unreadable:
                rows = counted(content.unreadable, "row")
                found.append(f"{name} lacks {rows} whose fields could not be told apart.")
        jobs = self.files["jobs.txt"]
        assert isinstance(jobs, Listing)
        return list(dict.fromkeys([*found, *self._doubts_about(jobs)]))

    def _add(self, name: str, fetch: Callable[[], str | Listing]) -> None:
        try:
            if content := fetch():
                self.files[name] = content
        except (InputError, OSError) as error:
            self._failures[name] = str(error)

    def _present_state(self) -> None:
        slurm = self._slurm
        self.files["epoch.txt"] = f"{int(time())}\n"
        self._add("squeue.txt", lambda: slurm.listing_of(list(_QUEUE), _squeue, SEPARATOR))
        self._add("nodes.txt", lambda: slurm.run("scontrol", "--all", "show", "nodes"))
        self._add("partitions.txt", lambda: slurm.run("scontrol", "--all", "show", "partitions"))
        self._add("sshare.txt", lambda: slurm.listing(["sshare", "--all", "--long", "--parsable2"]))

    def _configuration(self) -> None:
        show = partial(self._slurm.run, "scontrol", "show", "config")
        self._add("config.txt", lambda: conf_files.without_secrets(show()))
        self._settings = conf_files.settings_in(str(self.files.get("config.txt", "")))
        self._add("slurm.conf", self._conf_and_its_neighbours)
        has_racks = self._settings.get("topologyplugin", "").endswith(("/tree", "/block"))
        if has_racks and self.files.keys().isdisjoint(["topology.conf", "topology.yaml"]):
            self._failures.setdefault("topology.conf", "It belongs beside slurm.conf.")

    def _conf_and_its_neighbours(self) -> str:
        path = conf_files.find_slurm_conf(self._settings.get("slurm_conf", ""))
        for name in ("gres.conf", "topology.conf", "topology.yaml"):
            if (other := path.with_name(name)).is_file() and other.stat().st_size:
                read = read_text if other.suffix == ".yaml" else conf_files.self_contained
                self._add(name, partial(read, other))
        text = conf_files.self_contained(path)
        self._settings = conf_files.settings_in(text) | self._settings
        return text

    def _database(self, since: int, now: int) -> None:
        cluster = self._settings.get("clustername", "").lower()
        if not cluster:
            self._slurm.warnings.append(
                "The cluster's name is not known, so assoc.txt, events.txt and reservations.txt "
                "cover every cluster in the database."
            )
        own = [f"cluster={cluster}"] if cluster else []
        period = [f"start={slurm_date(since)}", f"end={slurm_date(now + _ANNOUNCED_S)}"]
        self._add("assoc.txt", partial(self._show, _ASSOCIATIONS, "assoc", *own))
        self._add("qos.txt", lambda: self._slurm.listing([*_SACCTMGR, "show", "qos"]))
        self._add("events.txt", partial(self._show, _EVENTS, "event", *own, *period))
        self._add(
            "reservations.txt", partial(self._show, _RESERVATIONS, "reservation", *own, *period)
        )
        self._add("tree.cfg", partial(self._dump, cluster))

    def _show(self, fields: tuple[str, ...], *what: str) -> Listing:
        return self._slurm.listing_of(
            list(fields), lambda known: [*_SACCTMGR, "show", *what, f"format={','.join(known)}"]
        )

    def _dump(self, cluster: str) -> str:
        if not cluster:
            raise InputError("sacctmgr dump needs the cluster's name.")
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "tree.cfg")
            self._slurm.run("sacctmgr", "--readonly", "dump", cluster, f"file={path}")
            return re.sub(r"(?m)^#.*\n", "", read_text(path))

    def _private_data(self) -> list[str]:
        """The controller and the database each have a PrivateData of their own."""
        listed = [self._settings.get("privatedata", "")]
        try:
            config = self._slurm.run(*_SACCTMGR, "show", "config")
        except CommandFailed as failure:
            unknown = "It is not known whether the database hides other users' jobs from you."
            self._slurm.warnings.append(f"{unknown} {failure}")
        else:
            listed += re.findall(r"(?m)^PrivateData *= *(\S+)", config)
        return sorted(set(",".join(listed).lower().split(",")) - {"", "none", "cloud"})

    def _doubts_about(self, jobs: Listing) -> list[str]:
        """Warn of settings that leave the folder looking whole, though it is not."""
        doubts = []
        if private := ",".join(self._private):
            at = jobs.header.index("User")
            doubts.append(
                f"This site has PrivateData={private}, so you see only your own part of these "
                "unless you are an operator. jobs.txt has the jobs of "
                f"{counted(len({row[at] for row in jobs.rows}), 'user')}."
            )
        at = jobs.header.index("AllocTRES")
        if not any("gres/gpu" in row[at] for row in jobs.rows):
            doubts.append(
                "No job has a GPU. Slurm records GPUs only if AccountingStorageTRES has gres/gpu."
            )
        if "SubmitLine" not in jobs.header:
            doubts.append(
                "Without SubmitLine, arrays' throttles, dependencies and lists of partitions are "
                "not known."
            )
        return doubts


def _squeue(fields: list[str]) -> list[str]:
    return ["squeue", "--all", f"--Format={','.join(f'{name}:{SEPARATOR}' for name in fields)}"]
