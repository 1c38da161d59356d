"""Anonymizes a site folder: takes each file apart into fields, and writes back only those."""

import re
from collections.abc import Callable, Iterator
from operator import call
from typing import Any

import yaml

from sim.collect.aliases import Aliases
from sim.collect.conf_files import SETTING, conf_line
from sim.collect.fields import Fields
from sim.collect.gathering import HOLDS, Files
from sim.collect.listing import Listing

Rename = Callable[[str, str], str]
"""Takes a field's name and its value, and returns the value to write."""

_MEANINGS = {
    "jobs.txt": {"reason": "jobreason"},
    "squeue.txt": {"name": "jobname", "reason": "jobreason", "nodes": "numnodes"},
    "qos.txt": {"name": "qos"},
    "reservations.txt": {"name": "reservation"},
    "events.txt": {"user": "owner"},
    "gres.conf": {"name": "gres"},
    "tree.cfg": {"parent": "account"},
    "topology.yaml": {"name": "switch"},
}
"""The fields whose meaning depends on the file."""
_CONF_PAIR = re.compile(r'([\w.]+)=(?:"([^"]*)"|(\S*))')
_RECORD_PAIR = re.compile(r"(?:^| )([A-Z]\w*)=(\S*)")
_TO_LINE_END = re.compile(r" +(Reason|Comment|Extra|OS|InstanceId|InstanceType)=(.*)")
_DUMP_HEAD = re.compile(r"(Cluster|Parent|Account|User|QOS) - '([^']*)'")
_DUMP_OPTION = re.compile(r":(\w+)([-+]?=)(?:'(.*?)'(?=:\w+[-+]?=|$)|((?:(?!:\w+[-+]?=)[^'])*))")
_TYPED_GRES = re.compile(r"(?<=gres/)(\w+):")


def anonymized(files: Files) -> tuple[Files, list[str]]:
    """Return the files without names, and a warning for each that had to be left out."""
    aliases = Aliases()
    _rewritten(files, Fields(aliases))
    aliases.settle()
    return _rewritten(files, Fields(aliases))


def _rewritten(files: Files, fields: Fields) -> tuple[Files, list[str]]:
    rewritten: Files = {}
    warnings = []
    for name, content in files.items():
        meanings = _MEANINGS.get(name, {})

        def rename(field: str, text: str, meanings: dict[str, str] = meanings) -> str:
            return fields.value(meanings.get(field.lower(), field), text)

        if isinstance(content, Listing):
            rules = [fields.rule(meanings.get(title.lower(), title)) for title in content.header]
            rows = [tuple(map(call, rules, row)) for row in content.rows]
            rewritten[name] = Listing(content.header, rows)
            continue
        try:
            rewritten[name] = "".join(_FORMATS[name](content, rename))
        except yaml.YAMLError:
            warnings.append(f"No {name}. It is not valid YAML. Missing: {HOLDS[name]}.")
    return rewritten, warnings


def _conf(text: str, rename: Rename) -> Iterator[str]:
    for line in text.replace("\\#", "#").split("\n"):
        if pairs := _CONF_PAIR.findall(line):
            yield conf_line((key, rename(key, quoted or bare)) for key, quoted, bare in pairs)


def _config(text: str, rename: Rename) -> Iterator[str]:
    """Rewrite `scontrol show config`, without its closing lines on the controllers."""
    for line in text.split("\n"):
        if re.fullmatch(r"Configuration data as of [\dT:-]+", line):
            yield f"{line}\n"
        elif pair := SETTING.match(line):
            yield f"{pair[1]:<23} = {rename(pair[1], pair[2].strip())}\n"


def _records(text: str, rename: Rename) -> Iterator[str]:
    """Rewrite `scontrol show nodes` or `partitions`. Free text may run on over further lines."""
    gap = ""
    for line in text.split("\n"):
        is_first = line.startswith(("NodeName=", "PartitionName="))
        if not is_first and not re.match(r"   [A-Z]\w*=", line):
            continue
        free = _TO_LINE_END.fullmatch(line)
        pairs = [free.groups()] if free else _RECORD_PAIR.findall(line)
        written = " ".join(f"{key}={rename(key, value)}" for key, value in pairs)
        yield f"{gap if is_first else '   '}{written}\n"
        gap = "\n"


def _dump(text: str, rename: Rename) -> Iterator[str]:
    """Rewrite `sacctmgr dump`, as in `User - 'ana':DefaultAccount='bio':Fairshare=1`."""
    for entry in re.split(r"\n(?=(?:Cluster|Parent|Account|User|QOS) - ')", text):
        line = entry.strip().replace("\n", " ")
        if not (head := _DUMP_HEAD.match(line)):
            continue
        yield f"{head[1]} - '{rename(head[1], head[2])}'"
        options = _TYPED_GRES.sub(r"\1\t", line[head.end() :])  # gres/gpu:a100=8 is one value
        for key, sign, quoted, bare in _DUMP_OPTION.findall(options):
            value = rename(key, (quoted or bare).replace("\t", ":"))
            yield f":{key}{sign}'{value}'" if quoted else f":{key}{sign}{value}"
        yield "\n"


def _topologies(text: str, rename: Rename) -> Iterator[str]:
    def renamed(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: renamed(str(name), item) for name, item in value.items()}
        if isinstance(value, list):
            return [renamed(key, item) for item in value]
        if value is None or isinstance(value, bool):
            return value
        written = rename(key, str(value))
        return value if written == str(value) else written

    yield yaml.safe_dump(renamed("", yaml.safe_load(text)), sort_keys=False)


_FORMATS: dict[str, Callable[[str, Rename], Iterator[str]]] = {
    **dict.fromkeys(("slurm.conf", "gres.conf", "topology.conf"), _conf),
    **dict.fromkeys(("nodes.txt", "partitions.txt"), _records),
    "config.txt": _config,
    "tree.cfg": _dump,
    "topology.yaml": _topologies,
    "epoch.txt": lambda text, rename: iter([text]),
}
