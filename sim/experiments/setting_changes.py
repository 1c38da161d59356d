"""Judges the settings that a replay does not follow against those that a baseline recorded."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from sim.analysis.objectives import Verdict
from sim.experiments.unmodelled import SiteSettings
from sim.model import keys
from sim.model.errors import InputError
from sim.sites.settings import DIGEST, MISSING

ACCEPTED = "This is accepted."


class Change(NamedTuple):
    label: str
    """Such as `GraceTime of partition train`."""
    old: str | None
    new: str | None

    @property
    def name(self) -> str:
        return self.label.partition(" ")[0]

    def is_named(self, name: str) -> bool:
        """By its label, by its name, or by either half of a name like `Flags.relative`."""
        setting, _, option = self.name.partition(".")
        return name.lower() in map(str.lower, (self.label, self.name, setting, option))

    def verdict(self, scenario: str, *, accepted: bool) -> Verdict:
        what = "added" if self.old is None else "removed" if self.new is None else "changed"
        if DIGEST in f"{self.old}{self.new}":
            values = " (its value is not shown)"
        elif what == "changed":
            values = f" from {self.old} to {self.new}"
        else:
            values = f" (it was {self.old})" if self.new is None else f" (it is {self.new})"
        detail = f"It was {what}{values}, and this scenario's replay does not follow it."
        if self.new == MISSING:
            detail = (
                "The site's files lack it, or give it no GPUs. Slurm would not run the jobs that "
                "name it, but a replay does."
            )
        if accepted:
            return Verdict(scenario, self.label, "ok", detail=f"{detail} {ACCEPTED}")
        advice = f"To accept that, give accept={self.name} or update=true."
        return Verdict(scenario, self.label, "setting", detail=f"{detail} {advice}")


def changes(
    old: Mapping[str, str], settings: SiteSettings, followed_before: Mapping[str, str]
) -> Iterator[Change]:
    """Labels match in any case, as Slurm's names do.

    A key such as `policy=easy` changes which settings are followed, but not the settings. So one
    that the stored keys follow is not new, and one that is followed now is not gone.
    """
    new = settings.unmodelled
    labels = {label.lower(): label for label in (*old, *new)}
    was, now = ({label.lower(): value for label, value in own.items()} for own in (old, new))
    for key, label in sorted(labels.items()):
        change = Change(label, was.get(key, followed_before.get(key)), now.get(key))
        is_followed = key in settings.followed or (change.old == MISSING and change.new is None)
        if change.old != change.new and not is_followed:
            yield change


def read_accept(key: str, value: object) -> list[str]:
    """Read names from a list, or from text with commas between them."""
    texts: Iterable[object] = keys.listed(value)
    if not all(isinstance(text, str) for text in texts):
        raise InputError(f"{key}={value} must name settings, like {key}=GraceTime,Licenses.")
    names = (" ".join(name.split()) for text in texts for name in str(text).split(","))
    return list(dict.fromkeys(filter(None, names)))
