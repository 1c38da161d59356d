"""One setting of a site's files, in a form that comments, order, case and spacing do not change."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from enum import Enum, auto
from typing import NamedTuple

DIGEST = "sha256:"
MISSING = "missing"
"""The value of a partition, QOS or association that jobs name, and that could not run them."""
_SYNONYMS = {"false": "no", "true": "yes", "infinite": "unlimited"}


class Reader(Enum):
    """The part of a replay that follows a setting, if it is given the setting's file."""

    NONE = auto()
    CLUSTER = auto()
    RULES = auto()
    """Limits, defaults and access, which hold under every policy."""
    WEIGHTS = auto()
    """A policy that divides the cluster among accounts."""
    FAIR_TREE = auto()


class Setting(NamedTuple):
    name: str
    """One word, such as `GraceTime` or, for an option, `SchedulerParameters.defer`."""
    value: str
    reader: Reader = Reader.NONE
    owner: tuple[str, str] = ("", "")
    """The kind and the name of what has it. Both are blank for the whole cluster."""
    file: str = ""
    """Where it is stated, if that is not evident."""

    @property
    def label(self) -> str:
        """Such as `GraceTime of partition train`."""
        kind, owner = self.owner
        words = (self.name, kind and f"of {kind}", owner, self.file and f"in {self.file}")
        return " ".join(filter(None, words))


def normal(text: str) -> str:
    """Spell a value of Slurm's in one way: in lower case, and with a list's items in order."""
    items = {" ".join(item.split()).lower() for item in text.split(",")} - {""}
    return ",".join(sorted(_SYNONYMS.get(item, item) for item in items))


def digest(text: str) -> str:
    """Stand in for a value that may be a secret."""
    return DIGEST + hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]


def by_label(settings: Iterable[Setting]) -> dict[str, str]:
    """Return the values in order of label. A setting that is stated twice has both values."""
    labels: dict[str, str] = {}
    values = defaultdict(set)
    for setting in settings:
        values[labels.setdefault(setting.label.lower(), setting.label)].add(setting.value)
    return {label: "; ".join(sorted(values[label])) for _, label in sorted(labels.items())}
