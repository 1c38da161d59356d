"""Edits the text of a slurm.conf and the files it includes, leaving the rest byte for byte."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from sim.io.files import read_bytes, read_text
from sim.sites.slurm.conf import ENTRIES, Line, SlurmConf

MAIN = "slurm.conf"
_COMMENT = re.compile(r"\s*(?<!\\)#.*|\s*$", re.DOTALL)


class ConfText:
    """Without a `conf`, it starts empty. scontrol's output is first rewritten as a slurm.conf."""

    def __init__(self, conf: SlurmConf | None) -> None:
        self._conf = conf
        self._main = conf.path if conf else Path(MAIN)
        self._added: dict[str, list[str]] = defaultdict(list)
        """New lines: the cluster's settings under a blank name, and a new partition's under its."""
        self._lines: dict[Path, list[str | None]] = {self._main: [""]}
        """None stands for a line that has gone, so that the others keep their numbers."""
        self._places: list[tuple[Line, Path, int]] = []
        if conf and conf.is_from_scontrol:
            self._lines[self._main] = [*map(_as_written, conf.lines), ""]
            self._places = [(line, self._main, at) for at, line in enumerate(conf.lines)]
        elif conf:
            paths = [self._main, *(path for own in conf.included.values() for path in own)]
            self._lines = {path: [*_exact_text(path).split("\n")] for path in paths}
            self._places = [(line, line.path, line.number - 1) for line in conf.lines]

    def set(self, key: str, value: str, partition: str = "") -> None:
        """Set a key of the cluster, or of a partition. A blank value removes it."""
        pair = f"{key}={value}" if value else ""
        places = [
            (path, at)
            for line, path, at in self._places
            if (
                line.values.get("partitionname") == partition
                if partition
                else line.kind not in ENTRIES and key.lower() in line.values
            )
        ]
        for path, at in places:
            self._edit(self._lines[path], at, key, pair)
        if pair and not places:
            self._added[partition].append(pair)

    def files(self) -> dict[str, str]:
        """The text of each file, by its path from the folder of slurm.conf."""
        return {
            MAIN if path == self._main else os.path.relpath(path, self._main.parent): "\n".join(
                line for _, line in self._numbered(path)
            )
            for path in self._lines
        }

    def whole(self, path: Path | None = None) -> str:
        """One text, with the included files in their places."""
        path, included = path or self._main, self._conf.included if self._conf else {}
        return "\n".join(
            "\n".join(map(self.whole, included[path, at])) if (path, at) in included else line
            for at, line in self._numbered(path)
        )

    def _numbered(self, path: Path) -> Iterator[tuple[int, str]]:
        kept = [(at, line) for at, line in enumerate(self._lines[path], 1) if line is not None]
        if path == self._main and any(self._added.values()):
            new = [*self._added[""]]
            new += [f"PartitionName={k} {' '.join(own)}" for k, own in self._added.items() if k]
            kept = [*(kept if kept[-1][1] else kept[:-1]), *((0, line) for line in [*new, ""])]
        return iter(kept)

    @staticmethod
    def _edit(lines: list[str | None], at: int, key: str, pair: str) -> None:
        """A statement that is continued over several lines becomes one."""
        (statement, comment), following = _split(lines[at] or ""), at + 1
        while statement.endswith("\\") and following < len(lines):
            more, remark = _split(lines[following] or "")
            statement, comment = statement[:-1] + more, comment.rstrip() + remark
            lines[following], following = None, following + 1
        old = re.compile(rf'(?<![^\s\ufeff]){key}\s*=\s*("[^"]*"|\S*)', re.IGNORECASE)
        edited, count = old.subn(lambda _: pair, statement)
        edited = edited if count else f"{statement} {pair}".rstrip()
        is_last = following == len(lines)  # the line before it keeps its ending
        lines[at] = edited + comment if (edited + comment).strip() or is_last else None


def _split(line: str) -> tuple[str, str]:
    """A line's statement, and the comment or blanks that follow it."""
    end = _COMMENT.search(line)
    assert end is not None
    return line[: end.start()], line[end.start() :]


def _exact_text(path: Path) -> str:
    """Slurm reads bytes, so they are kept, unless they are of a kind that it could not read."""
    data = read_bytes(path)
    if b"\0" in data or re.search(rb"\r(?!\n)", data):
        return read_text(path, data)
    return data.decode(errors="surrogateescape")


def _as_written(line: Line) -> str:
    values = {line.titles[key]: text.replace('"', "'") for key, text in line.values.items()}
    values.pop("TotalNodes", None)  # which marks scontrol's own listing
    pairs = (f'{key}="{text}"' if " " in text else f"{key}={text}" for key, text in values.items())
    return " ".join(pairs).replace("#", "\\#")
