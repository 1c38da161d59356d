"""Plain text: its layout, and the phrases that every explanation uses."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import groupby
from numbers import Integral

import pandas as pd
from rich.cells import cell_len

from sim.model.text import listed, printable
from sim.model.units import HOUR, human_time

Columns = Mapping[str, Iterable[object]]
WIDTH = 100
MEANINGS = {
    "held": "Not yet eligible, rejoining the queue, or letting victims save",
    "policy": "There was room, but order, a limit, a quota or timing held it",
    "outage": "There would have been room, but for nodes that were closed",
    "cpu_memory": "There were GPUs for it, but their nodes lacked CPUs or memory",
    "fragmentation": "Enough GPUs were free or reclaimable, but in no shape it could use",
    "protection": "There would have been enough GPUs, but for other jobs' protection",
    "budget": "Too few GPUs were free, and its account used too much to preempt",
    "capacity": "The cluster was full of work with an equal or better claim",
}


class Page:
    """An explanation as it is written: wrapped paragraphs and aligned tables."""

    def __init__(self) -> None:
        self._lines: list[str] = []

    def __str__(self) -> str:
        return "\n".join(self._lines)

    def paragraph(self, *sentences: str) -> None:
        """Add the sentences after a blank line, without indentation."""
        if self._lines and any(sentences):
            self._lines.append("")
        self.say(*sentences, depth=0)

    def say(self, *sentences: str, depth: int = 1) -> None:
        """Add the sentences as indented lines, leaving out any that are empty."""
        self._lines += textwrap.wrap(
            printable(" ".join(filter(None, sentences))),
            WIDTH,
            initial_indent="  " * depth,
            subsequent_indent="  " * depth,
            break_long_words=False,
            break_on_hyphens=False,
        )

    def table(self, align: str, columns: Columns, depth: int = 1) -> None:
        """Add a table without its empty columns. `align` has `<` or `>` for each column."""
        padded = []
        for side, (title, values) in zip(align, columns.items(), strict=True):
            cells = [printable(f"{v:,}" if isinstance(v, Integral) else str(v)) for v in values]
            if any(cells):
                width = max(map(cell_len, [title, *cells]))
                gaps = ((cell, " " * (width - cell_len(cell))) for cell in [title, *cells])
                padded.append([cell + gap if side == "<" else gap + cell for cell, gap in gaps])
        for line in zip(*padded, strict=True):
            self._lines.append(("  " * depth + "  ".join(line)).rstrip())


def tally(names: pd.Series) -> str:
    """List the names with their counts, as in `a (9) and b (2)`."""
    return listed([f"{name} ({count:,})" for name, count in names.value_counts().items()])


def top(shown: int, total: int) -> str:
    return f" (the top {shown} of {total:,})" if shown < total else ""


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count) or f"{count:,} times"


def percent(share: float) -> str:
    """A percentage that is never rounded to 0% or 100%, since those would claim too much."""
    for text in (f"{share:,.0%}", f"{share:.1%}"):
        if share in (0, 1) or text not in ("0%", "0.0%", "100%", "100.0%"):
            return text
    return "<0.1%" if share < 0.5 else ">99.9%" if share < 1 else "just over 100%"


def hours(gpu_s: float) -> str:
    amount = gpu_s / HOUR
    return f"{amount:,.0f}" if amount >= 10 or not amount else f"{amount:.2g}"


def gpu_hours(gpu_s: float) -> str:
    return f"{hours(gpu_s)} GPU-hour{'s' * (hours(gpu_s) != '1')}"


def lost_work(attempts: pd.DataFrame) -> str:
    gpu_s = attempts.lost_s @ attempts.gpus
    return f"{gpu_hours(gpu_s)} of work" if gpu_s else "no work"


def ranges(numbers: Iterable[int]) -> list[str]:
    """Write consecutive numbers as ranges, such as `0-3` and `7`."""
    runs = groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0])
    spans = ([number for _, number in run] for _, run in runs)
    return [f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans]


def cause_table(page: Page, jobs: pd.DataFrame) -> None:
    """Tabulate the causes of these jobs' waits, the longest first."""
    seconds = Counter({cause: int(jobs[f"wait_{cause}"].sum()) for cause in MEANINGS})
    parts = dict((+seconds).most_common())
    columns: Columns = {
        "Cause": parts,
        "Time": map(human_time, parts.values()),
        "Share": (percent(part / seconds.total()) for part in parts.values()),
        "Meaning": map(MEANINGS.get, parts),
    }
    page.table("<>><", columns)
