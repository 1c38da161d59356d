"""What anonymizing does to each of Slurm's fields. A value that no rule covers is hidden."""

import re
from collections.abc import Callable
from functools import cache, partial

from sim.collect import submit_line
from sim.collect.aliases import HIDDEN, Aliases

Rule = Callable[[str], str]

_NUMBER = r"-?\d+(?:\.\d+)?(?:e[-+]\d+)?[kmgtpcn]{0,2}"
_TIME = r"(?:\d+-)?\d+(?::\d+){0,2}|\d{4}-\d\d-\d\dT[\d:]+"
_AMOUNT = rf"(?:{_NUMBER}|{_TIME})"
_PLAIN = re.compile(
    rf"{_AMOUNT}(?:,{_AMOUNT})*(?: (?:u?sec|min|percent|nodes/min))?|\(null\)|n/[as]|\w+/none"
    r"|none|unknown|unlimited|infinite|inf|invalid|partition_limit|yes|no|true|false|all|parent|",
    re.IGNORECASE,
)
"""Values that name nobody, whatever their field."""

_SLURMS_WORDS = re.compile(
    r"(?:select|scheduler|priority|preempt|accountingstorage|proctrack|auth|jobacctgather)type"
    r"|(?:scheduler|selecttype|preempt|dependency|slurmctld|slurmd)parameters"
    r"|topology(?:plugin|param)|taskplugin|(?:priority|prolog|reconfig|accountingstore)?flags"
    r"|preemptmode|priorityusageresetperiod|accountingstorageenforce|enforcepartlimits|privatedata"
    r"|oversubscribe|shared|exclusive|jobdefaults|cpubind|autodetect|adminlevel|slurmversion"
    r"|version|arch|state|nextstate"
)
"""Fields whose values Slurm chooses or checks against a list."""
_RESOURCES = re.compile(
    r".*tres.*|gres(?:types|used|drain)?|(?:available|active)?features?|constraints?|licenses|type"
)
_JOB_IDS = re.compile(r"[\d_+,:%\[\]-]+|N/A")
_DEPENDENCY = re.compile(
    r"(?:(?:after(?:any|ok|notok|corr|burstbuffer)?|singleton|\((?:unfulfilled|failed|null)\))"
    r"|[\d_*+:,?])+",
    re.IGNORECASE,
)
_JOB_REASON = re.compile(
    r"(?:None|Priority|Resources|Licenses|Reservation|BeginTime|TimeLimit|Prolog|Cleaning"
    r"|NonZeroExitCode|RaisedSignal|OutOfMemory|BadConstraints|NodeDown|DeadLine|InactiveLimit"
    r"|ReservationDeleted|AccountNotAllowed|Invalid(?:QOS|Account)|Dependency(?:NeverSatisfied)?"
    r"|Job(?:Held(?:User|Admin)|ArrayTaskLimit|LaunchFailure|HoldMaxRequeue)"
    r"|Partition(?:Down|Inactive|Config|(?:Node|Time)Limit)|QOSNotAllowed"
    r"|(?:QOS|Assoc(?:iation)?)(?:Grp|Max|Min|Job|Usage|Resource|Time)[A-Za-z]+"
    r"|Max[A-Za-z]+(?:PerAccount|PerLimit)(?:Limit)?"
    r"|ReqNodeNotAvail(?:, Reserved for maintenance)?|(?:launch|user env retrieval) failed"
    r"(?: requeued held)?|Nodes required for job are DOWN)(?!\w)"
)
_NODE_REASONS = (
    *("cold-start", "Cluster Registered TRES", "Not responding", "Kill task failed"),
    *("Node unexpectedly rebooted", "Low RealMemory", "Prolog error", "Epilog error"),
    *("ResumeTimeout reached", "Powered down", "Reboot ASAP"),
)
_LISTS = {
    "user": "user username users",
    "account": "account accounts parentname parname defaultaccount coordinator coordinatorlist "
    "allowaccounts denyaccounts",
    "qos": "qos defqos defaultqos preempt allowqos denyqos",
    "partition": "partition partitions partitionname alternate suspendexcparts",
    "group": "allowgroups denygroups",
    "cluster": "cluster clustername",
    "reservation": "reservation reservationname",
}
_HOST_LISTS = {
    "node": "nodename nodes nodelist downnodes reqnodes schednodes exclude suspendexcnodes",
    "switch": "switchname switches blockname ringname switch block ring children",
}


class Fields:
    """The rule for each field, by its name in any file or as an option of sbatch."""

    def __init__(self, aliases: Aliases) -> None:
        self._aliases = aliases
        self._rules: dict[str, Rule] = {
            **{key: partial(self._list, key, kind) for kind, key in _pairs(_LISTS)},
            **{key: partial(aliases.hosts, kind) for kind, key in _pairs(_HOST_LISTS)},
            **dict.fromkeys(("jobid", "jobidraw", "arraytaskid", "array"), partial(_if, _JOB_IDS)),
            **dict.fromkeys(("file", "files", "multiplefiles"), self._devices),
            "jobname": partial(aliases.name, "job"),
            "nodeset": partial(aliases.name, "nodeset"),
            "nodesets": partial(aliases.names, "nodeset"),
            "dependency": partial(_if, _DEPENDENCY),
            "submitline": lambda line: submit_line.reduced(line, self.value),
            "topology": self._topology,
            "reason": self._node_reason,
            "jobreason": self._job_reason,
            "owner": self._user_and_uid,
        }
        self.rule = cache(self._rule)

    def value(self, field: str, text: str) -> str:
        return self.rule(field)(text)

    def _rule(self, field: str) -> Rule:
        key = re.sub("[^a-z]", "", field.lower())
        if key in self._rules:
            return cache(self._rules[key])
        if _SLURMS_WORDS.fullmatch(key):
            return cache(_slurms_words)
        return cache(self._resources) if _RESOURCES.fullmatch(key) else partial(_if, _PLAIN)

    def _resources(self, text: str) -> str:
        is_blank = text.lower() in ("none", "unlimited", "no")
        return text if is_blank else self._aliases.words(text)

    def _list(self, key: str, kind: str, text: str) -> str:
        keyword = "ALL" if key.startswith("allow") else "DEFAULT" if key == "partitionname" else ""
        return text if text.upper() == keyword else self._aliases.names(kind, text)

    def _devices(self, text: str) -> str:
        """Keep the number of device files, which is the number of GPUs."""
        return self._aliases.hosts("device", text).replace("device", "/dev/device")

    def _topology(self, text: str) -> str:
        """A partition names a topology, and a node also its place in each: `main:top:leaf`."""
        places = (place.split(":") for place in text.split(","))
        name = self._aliases.name
        return ",".join(
            ":".join([name("topology", first), *(name("switch", unit) for unit in units)])
            for first, *units in places
        )

    def _user_and_uid(self, text: str) -> str:
        return self._aliases.name("user", re.sub(r"\(\d+\)$", "", text))

    def _node_reason(self, text: str) -> str:
        """scontrol adds who gave the reason and when, as in `[ana@2026-03-01T09:30:00]`."""
        signed = re.fullmatch(r"(.*) \[([^@\[\]]*)@([\dT:-]+)\]", text)
        reason = signed[1] if signed else text
        reason = reason if reason in _NODE_REASONS else self._aliases.name("reason", reason)
        return f"{reason} [{self._user_and_uid(signed[2])}@{signed[3]}]" if signed else reason

    def _job_reason(self, text: str) -> str:
        """Slurm may add nodes' names to its reason, and a site's plug-in may write its own."""
        own = _JOB_REASON.match(text)
        return own[0] if own else self._aliases.name("reason", text)


def _pairs(keys_by_kind: dict[str, str]) -> list[tuple[str, str]]:
    return [(kind, key) for kind, keys in keys_by_kind.items() for key in keys.split()]


def _if(pattern: re.Pattern[str], text: str) -> str:
    return text if pattern.fullmatch(text) else HIDDEN


def _slurms_words(text: str) -> str:
    """Keep Slurm's options, without the uid in `CANCELLED by 1234` or a path given to one."""
    text = re.sub(r" by \d+", "", text)
    return re.sub(r"(?<==)[^,]+", lambda value: _if(_PLAIN, value[0]), text)
