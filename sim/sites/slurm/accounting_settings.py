"""Lists every setting of the QOS and the associations that can bear on jobs."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

from sim.io.files import read_text
from sim.sites.settings import Reader, Setting, digest, normal
from sim.sites.slurm.associations import AssocRecord, read_associations
from sim.sites.slurm.caps import read_caps
from sim.sites.slurm.conf import Line, options_in
from sim.sites.slurm.qos import MODELLED_FLAGS, qos_rows

_DESCRIPTIVE = frozenset(
    """name id descr description account user partition cluster lft rgt lineage parentname parname
    parentid organization comment defaultaccount adminlevel coordinator wckeys defaultwckey
    normshares rawusage normusage effectvusage levelfs grptresraw tresrunmins qosraw
    flags""".split()  # noqa: SIM905
)
"""Columns that identify or describe a row, or give its usage. The flags are read apart."""
_KNOWN = re.compile(
    r"(grp|max)(submit|jobsaccrue)\w*|gracetime|preemptmode|usagethres\w*|limitfactor"
    r"|minpriothres\w*|qos|qoslevel|def(ault)?qos"
)
"""Columns that are not modelled, and hold no secret."""
_OF_FAIR_TREE = ("priority", "preempt", "preemptexempttime", "usagefactor")
_USUAL = {
    "priority": "0",
    "usagefactor": r"1([.,]0*)?",
    "gracetime": "[0:]+",
    "preemptmode": "cluster",
}


def qos_settings(path: Path) -> list[Setting]:
    found = []
    for row in qos_rows(path):
        flags = options_in(row.values.get("flags", "")).keys() - {"partqos"}
        own = [
            *_of_row(row, Reader.NONE if "relative" in flags else Reader.RULES),
            *(
                Setting(f"Flags.{flag}", "set", Reader.RULES if is_modelled else Reader.NONE)
                for flag in flags
                for is_modelled in [flag in MODELLED_FLAGS]
            ),
        ]
        owner = ("QOS", row.values["name"].strip().lower())
        found += [setting._replace(owner=owner) for setting in own]
    return found


def association_settings(path: Path) -> list[Setting]:
    """There are none in an accounts file that is not one of Slurm's listings."""
    found = []
    for association in read_associations(path, read_text(path)) or ():
        line, owner = association.line, _owner(association)
        own = list(_of_row(line, Reader.RULES, "fairshare"))
        if (shares := normal(line.values.get("fairshare", "1"))) != "1":
            reader = Reader.FAIR_TREE if association.is_user else Reader.WEIGHTS
            own.append(Setting("Fairshare", shares, reader))
        found += [setting._replace(owner=owner) for setting in own]
    return found


def _owner(association: AssocRecord) -> tuple[str, str]:
    if not association.is_user:
        return "account", association.name
    partition = association.line.values.get("partition")
    where = f" and partition {partition}" if partition else ""
    return "user", f"{association.name} in {association.parent}{where}"


def _of_row(line: Line, reader_of_caps: Reader, *read_apart: str) -> Iterator[Setting]:
    skipped: Collection[str] = {*_DESCRIPTIVE, *read_apart}
    for key, cell in line.values.items():
        value = cell.strip()
        if key in skipped or (key in _USUAL and re.fullmatch(_USUAL[key], value.lower())):
            continue
        title = "".join(line.titles.get(key, key).split())
        caps, others = read_caps(Line(line.path, line.number, {key: value}, {key: title}), ())
        for cap in caps.values():
            name, _, amount = cap.written.partition("=")
            yield Setting(name, normal(amount), reader_of_caps)
        for other in others:
            name, _, tres = other.partition(" of ")
            if tres:
                yield Setting(f"{name}.{tres}", normal(options_in(value)[tres]))
            elif key in _OF_FAIR_TREE:
                yield Setting(title, normal(value), Reader.FAIR_TREE)
            else:
                plain = normal(value)
                yield Setting(title, plain if _KNOWN.fullmatch(key) else digest(plain))
