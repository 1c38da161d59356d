"""Gives each name a numbered alias, the same in every file."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby

import pandas as pd

from sim.model.errors import InputError
from sim.model.hosts import expand_hosts
from sim.model.trace_options import TraceOptions
from sim.traces.qos_levels import add_priorities

HIDDEN = "hidden"
"""Stands for a value that no replay needs, or that is not understood."""

_BLANK = ("", "(null)", "N/A")
_SLURMS_OWN = {("user", "root"), ("account", "root"), ("qos", "normal")}
_CASELESS = ("user", "account", "qos", "partition", "cluster", "word")
"""The database has these in lower case, however slurm.conf and users spell them."""
_NO_HOSTS = (*_BLANK, "None assigned", "None")
_HOST_FUNCTION = re.compile(r"(feature|switch|block|switchwith|blockwith)\{([^{}]*)\}")
_LEVELS = {0: "_low", 1: "", 2: "_high"}
_AMOUNT = r"(?<=[=:*])-?\d*\.?\d+(?:e-?\d+)?[kmgtp]?(?![\w.])|(?<=\()(?:s|idx):[\d,-]+(?=\))"
_RESOURCE = (
    "cpu|mem|energy|node|billing|fs|disk|vmem|pages|gres|license|bb|ic|gpu|gpumem|gpuutil|shard|mps"
    "|no_consume|no-consume"
)
_GPU_MODEL = (
    r"nvidia|tesla|geforce|quadro|titan|amd|instinct|mig|nvl|nvlink|pcie|sxm\d?|hbm\de?|ada|ti"
    r"|(?:[abhklmptv]|gh|gb|mi|rtxa?|gtx)\d{1,4}(?:[adsx]|ti)?|rtx|gtx|\d{1,4}(?:g|gb|ti)?"
)
_TOKEN = re.compile(
    rf"(?<=@)[^\s,:=]+|(?P<common>{_AMOUNT}|(?:{_RESOURCE}|{_GPU_MODEL})(?![^\W_]))|[^\W_]+",
    re.IGNORECASE,
)
"""A licence's server, a word that any site might use, or else one of this site's own."""


class Aliases:
    """Works in two passes: it notes the names that it is given until `settle`, then renames them.

    The numbers follow the names' order, which breaks ties in a schedule and keeps ranges of nodes
    together.
    """

    def __init__(self) -> None:
        self._aliases: dict[str, dict[str, str]] = defaultdict(dict)
        self._is_settled = False

    def settle(self) -> None:
        for name in self._aliases["nodeset"]:  # a list of nodes may name a set of them
            self._aliases["node"].pop(name, None)
        for kind, aliases in self._aliases.items():
            is_host = kind in ("node", "switch", "device")
            ordered = sorted(aliases, key=_natural if is_host else None)
            width = len(str(len(ordered)))
            aliases |= {name: f"{kind}{n:0{width}}" for n, name in enumerate(ordered, 1)}
        self._aliases["node"] |= self._aliases["nodeset"]
        for name, level in _levels(self._aliases["qos"]).items():
            self._aliases["qos"][name] += _LEVELS[level]
        self._is_settled = True

    def name(self, kind: str, text: str) -> str:
        key = text.lower() if kind in _CASELESS else text
        if text in _BLANK or (kind, key) in _SLURMS_OWN:
            return text
        if not self._is_settled:
            return self._aliases[kind].setdefault(key, key)
        alias = self._aliases[kind][key]
        # slurm.conf may have both `gpu` and `GPU`.
        return alias.upper() if kind == "partition" and text != key else alias

    def names(self, kind: str, text: str) -> str:
        """Rename a list such as `+high,-low`. Indents stay, as they give an account's depth."""
        return re.sub(r"[^,+\-\s][^,]*", lambda found: self.name(kind, found[0].rstrip()), text)

    def hosts(self, kind: str, text: str) -> str:
        """Rename a list such as `n[1-4,7],feature{fast}`, and keep its order."""
        if text in _NO_HOSTS or text.upper() in ("ALL", "DEFAULT"):
            return text
        if kind == "node" and "/" in text:  # sbatch also takes a file of names
            return f"/{HIDDEN}"
        try:
            names = expand_hosts(re.sub(r",(?=[^{}]*\})", "&", text), "")
        except InputError:
            return HIDDEN
        return _as_ranges(self._host(kind, name) for name in names)

    def words(self, text: str) -> str:
        """Rename the site's own words among resources or features, as in `gpu:lab_a100:8`."""
        if text in _BLANK:
            return text
        return _TOKEN.sub(lambda found: found["common"] or self.name("word", found[0]), text)

    def _host(self, kind: str, name: str) -> str:
        if call := _HOST_FUNCTION.fullmatch(name):
            if call[1] == "feature":
                return f"feature{{{self.words(call[2].replace('&', ','))}}}"
            inner = "node" if call[1].endswith("with") else "switch"
            return f"{call[1]}{{{self.hosts(inner, call[2].replace('&', ','))}}}"
        return name if name.upper() == "ALL" else self.name(kind, name)


def _natural(name: str) -> list[str | int]:
    """Order n2 before n10."""
    return [int(part) if n % 2 else part for n, part in enumerate(re.split("([0-9]+)", name))]


def _levels(names: Iterable[str]) -> dict[str, int]:
    """Return the priority level that the trace reader would take from each QOS's name."""
    table = pd.DataFrame({"qos": ["normal", *names], "priority": 1})
    add_priorities([table], TraceOptions.parse("trace", {}))
    return dict(zip(table.qos[1:], map(int, table.priority[1:]), strict=True))


def _as_ranges(names: Iterable[str]) -> str:
    """`node1, node2, node3, node7` gives `node[1-3,7]`."""
    parts = []
    for stem, alike in groupby(names, lambda name: name.rstrip("0123456789")):
        numbers = [name.removeprefix(stem) for name in alike]
        if len(numbers) == 1 or not all(numbers):
            parts += [stem + number for number in numbers]
            continue
        runs = groupby(enumerate(numbers), lambda item: int(item[1]) - item[0])
        spans = ([number for _, number in run] for _, run in runs)
        ranges = (span[0] if len(span) == 1 else f"{span[0]}-{span[-1]}" for span in spans)
        parts.append(f"{stem}[{','.join(ranges)}]")
    return ",".join(parts)
