"""Reads the syntax that slurm.conf, topology.conf and gres.conf share, and Slurm's host ranges."""

import glob
import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NoReturn

from sim.io.files import read_bytes, read_text
from sim.model.errors import InputError, some_of
from sim.model.hosts import expand_hosts
from sim.model.units import DAY, HOUR, MINUTE
from sim.sites.slurm import scontrol

MAX_FILES = 1000
MAX_INCLUDE_DEPTH = 16

FILES_BESIDE = ("gres.conf", "topology.conf", "topology.yaml", "nodes.txt", "partitions.txt")
"""All that may be read from the folder of a slurm.conf, other than what it includes."""

ENTRIES = (
    *("nodename", "partitionname", "nodeset", "downnodes", "frontendname", "poweraction"),
    *("switchname", "blockname", "ringname"),
)
"""The first keys of lines that describe one thing each, and set nothing for the cluster."""

_OLD_NAMES = {
    "nodename": {"feature": "features", "procs": "cpus"},
    "partitionname": {"shared": "oversubscribe"},
}
_BLANK = b"\xef\xbb\xbf\xff\xfe\0 \t\r\n"  # with byte order marks
_COMMENT = re.compile(r"(?<!\\)#.*")
_INCLUDE = re.compile(r"include\s+([^=\s].*)", re.IGNORECASE)
_PAIR = re.compile(r"""([\w.]+)\s*[-+*/]?=\s*(?:"([^"]*)"|([^\s"]\S*|$))(?:\s+|$)""")
_TIME = re.compile(r"(?:([0-9]{1,9})-)?([0-9]{1,9}(?::[0-9]{1,9}){0,2})")
_COUNT = re.compile(r"(0x[0-9a-f]{1,15}|[0-9]{1,18})(?:([kmgtp])(i?b)?)?")


@dataclass(frozen=True)
class Line:
    """The `Key=value` pairs on one line of a Slurm file."""

    path: Path
    number: int
    values: Mapping[str, str]
    """The keys are in lower case, in the order written."""
    titles: Mapping[str, str] = field(default_factory=dict)
    """Each key as the file spells it."""

    @property
    def kind(self) -> str:
        """The first key, such as `nodename`."""
        return next(iter(self.values))

    @property
    def where(self) -> str:
        return f"{self.path}, line {self.number}"

    def stop(self, problem: str) -> NoReturn:
        raise InputError(f"{self.where}: {problem}")

    def hosts(self, key: str) -> list[str]:
        """Expand the host list under `key`. It is empty if the line lacks the key."""
        return expand_hosts(self.values.get(key, ""), self.where)


class SlurmConf:
    """The lines of a file, with those of the files that it includes in their place.

    The output of `scontrol show config` reads like the slurm.conf behind it. Its nodes and
    partitions come from the nodes.txt and partitions.txt beside it.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lines: list[Line] = []
        self.settings: dict[str, Line] = {}
        """For each cluster-wide key, the last line that sets it."""
        self.is_from_scontrol = False
        self.warnings: list[str] = []
        """What was missing or ambiguous, and did not stop the reading."""
        self.included: dict[tuple[Path, int], list[Path]] = {}
        """By the file and number of each Include line, the files that it was taken to name."""
        self.sha256 = ""
        self._files = 0
        self._read(path, ())

    def get(self, key: str, default: str = "") -> str:
        """Return a cluster-wide setting."""
        return self.settings[key].values[key] if key in self.settings else default

    def entries(self, kind: str) -> Iterator[Line]:
        """Yield the lines that begin with the key `kind`, filled in from `DEFAULT` lines."""
        defaults: dict[str, str] = {}
        titles: dict[str, str] = {}
        for line in self.lines:
            if line.kind != kind:
                continue
            if line.values[kind].upper() == "DEFAULT":
                defaults |= line.values
                titles |= line.titles
            else:
                values = {kind: "", **defaults, **line.values}
                yield replace(line, values=values, titles={**titles, **line.titles})

    def beside(self, name: str) -> Path | None:
        """Return one of FILES_BESIDE, unless it is absent or blank."""
        path = self.path.with_name(name)
        return path if path.is_file() and read_bytes(path).strip(_BLANK) else None

    def _read(self, path: Path, above: tuple[Path, ...]) -> None:
        data = read_bytes(path)
        self.sha256 = hashlib.sha256(self.sha256.encode() + data).hexdigest()
        self._files += 1
        if above and not data.strip(_BLANK):
            return
        content = read_text(path, data).replace("\xa0", " ")  # as pasted from a web page
        if not above and scontrol.is_config(content):
            self._read_scontrol(content)
            return
        if scontrol.is_listing(content):
            raise InputError(
                f"{path} lists only nodes or partitions. Give slurm.conf, or the output of "
                "`scontrol show config` with nodes.txt and partitions.txt beside it."
            )
        for number, text in _statements(content):
            line = Line(path, number, {})
            if include := _INCLUDE.fullmatch(text):
                self._include(include[1].strip('"'), line, (*above, path.resolve()))
            else:
                self._add(path, [(number, dict(_pairs(text, line)))])

    def _add(self, path: Path, records: Iterable[scontrol.Record]) -> None:
        for number, written in records:
            renamed = _OLD_NAMES.get(next(iter(written)).lower(), {})
            titles = {renamed.get(key.lower(), key.lower()): key for key in written}
            line = Line(path, number, {key: written[titles[key]] for key in titles}, titles)
            self.lines.append(line)
            if line.kind not in ENTRIES:
                self.settings |= dict.fromkeys(line.values, line)

    def _read_scontrol(self, content: str) -> None:
        self.is_from_scontrol = True
        self._add(self.path, scontrol.settings(self.path, content))
        for what, records in (("nodes", scontrol.nodes), ("partitions", scontrol.partitions)):
            if path := self.beside(f"{what}.txt"):
                self._add(path, records(path, read_text(path)))
            else:
                self.warnings.append(
                    f"{self.path.name} lacks the settings of {what}. Save the output of "
                    f"`scontrol show {what}` beside it, as {what}.txt."
                )
        self._add_partitions_of_nodes()

    def _add_partitions_of_nodes(self) -> None:
        """Add the partitions that only nodes.txt names. Their settings are Slurm's defaults."""
        known = {line.values["partitionname"] for line in self.entries("partitionname")}
        members: dict[str, list[Line]] = {}
        for line in self.entries("nodename"):
            for name in line.values.get("partitions", "").split(","):
                if name and name not in known:
                    members.setdefault(name, []).append(line)
        for name, lines in members.items():
            nodes = ",".join(line.values["nodename"] for line in lines)
            self._add(lines[0].path, [(lines[0].number, {"PartitionName": name, "Nodes": nodes})])
        if known and members:
            self.warnings.append(
                f"partitions.txt lacks the settings of {some_of(members)}, which nodes.txt names. "
                "`scontrol --all show partitions` includes hidden partitions."
            )

    def _include(self, name: str, line: Line, above: tuple[Path, ...]) -> None:
        """Read an included file, or a copy beside this one: the cluster's paths may not exist."""
        name = name.replace("%c", self.get("clustername", "%c").lower())
        # Slurm starts a relative path at slurm.conf; older releases, at the including file.
        folders = dict.fromkeys([self.path.parent, line.path.parent])
        parts = Path(name).parts
        patterns = [name, *(str(Path(*parts[cut:])) for cut in range(1, len(parts)))]
        found = next(filter(None, (_matches(pattern, folders) for pattern in patterns)), None)
        if found is None:
            line.stop(f"the included file {name} is missing. Copy it into {self.path.parent}.")
        if found[0] != found[-1]:
            self.warnings.append(
                f"{line.where} includes {name}, which was taken to be {found[0][0]}. "
                f"Older releases of Slurm, such as 22.05, read {found[-1][0]}."
            )
        self.included[line.path, line.number] = found[0]
        for path in found[0]:
            if not path.is_file():
                line.stop(f"the included {path} is not a file.")
            if path.resolve() in above:
                line.stop(f"{path} includes itself.")
            if len(above) > MAX_INCLUDE_DEPTH or self._files >= MAX_FILES:
                limits = f"{MAX_FILES:,} files, or {MAX_INCLUDE_DEPTH} levels"
                line.stop(f"more than {limits}, are included.")
            self._read(path, above)


def _matches(pattern: str, folders: Iterable[Path]) -> list[list[Path]]:
    """List the files that match, for each folder that has any."""
    # Path.glob refuses absolute patterns.
    names = {folder: glob.glob(pattern, root_dir=folder) for folder in folders}  # noqa: PTH207
    return [[folder / name for name in sorted(own)] for folder, own in names.items() if own]


def _statements(text: str) -> Iterator[tuple[int, str]]:
    """Yield numbered lines without comments, joining those that end in a backslash."""
    pieces: list[str] = []
    for number, raw in enumerate([*text.split("\n"), ""], 1):
        piece = _COMMENT.sub("", raw).replace("\\#", "#").rstrip()
        pieces.append(piece.removesuffix("\\"))
        if not piece.endswith("\\"):
            if statement := "".join(pieces).strip():
                yield number - len(pieces) + 1, statement
            pieces = []


def _pairs(text: str, line: Line) -> Iterator[tuple[str, str]]:
    at = 0
    while at < len(text):
        pair = _PAIR.match(text, at)
        if pair is None:
            line.stop(f"expected Key=value, with any quotes closed, at {text[at : at + 40]!r}.")
        yield pair[1], pair[2] or pair[3] or ""
        at = pair.end()


def options_in(text: str) -> dict[str, str]:
    """`Defer,bf_window=60` gives `{"defer": "", "bf_window": "60"}`."""
    pairs = (option.partition("=") for option in text.split(",") if option.strip())
    return {name.strip().lower(): value.strip() for name, _, value in pairs}


def slurm_count(text: str) -> int | None:
    """Parse a whole number as Slurm does: `2K` and `0x800` give 2048. Anything else gives None."""
    found = _COUNT.fullmatch(text.lower())
    if found is None:
        return None
    unit: int = (1000 if found[3] == "b" else 1024) ** " kmgtp".index(found[2] or " ")
    return int(found[1], 16 if "x" in found[1] else 10) * unit


def slurm_seconds(key: str, text: str) -> int:
    """Parse minutes, M:S, H:M:S, D-H, D-H:M or D-H:M:S. `INFINITE` gives 0: the timer is off."""
    if text.lower() in ("-1", "infinite", "unlimited", "none"):
        return 0
    found = _TIME.fullmatch(text)
    if found is None:
        raise InputError(f"{key}={text} is not a time like 30 (minutes), 8:00:00 or 7-0.")
    days, parts = found[1], [int(part) for part in found[2].split(":")]
    units = (HOUR, MINUTE, 1) if days or len(parts) == 3 else (MINUTE, 1)
    return int(days or 0) * DAY + sum(part * unit for part, unit in zip(parts, units, strict=False))
