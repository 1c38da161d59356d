"""The sacctmgr commands that turn one database into another, and those that turn it back."""

import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from sim.export.slurm.database import PARENT, ROOT, Database, Holder, Options, spelled, title
from sim.model.errors import InputError
from sim.sites.slurm.conf import options_in

_MANGLED = re.compile(r"""[,'"\[\]|:/\\]|^\s|[\s+]$|^$""")
"""sacctmgr splits a name at commas, expands brackets and changes quotes. The rest would make its
own listings ambiguous."""
_SETTABLE = re.compile(
    r"fairshare|parent|priority|qos|defaultqos|preempt.*|usagefactor|gracetime|flags|(grp|max|min).+"
)
_BEARING = ("defaultaccount", "usagethres", "limitfactor")
"""Other settings that bear on jobs. The rest only describe, or are usage."""
_UNSET = {"fairshare": "1", "preempt": "", "qos": "", "usagefactor": "1", "preemptmode": "cluster"}
"""What a setting is when a listing leaves it out. sacctmgr clears the others with -1."""
_UNSET_FOR_QOS = _UNSET | {"priority": "0", "gracetime": "0"}
_ANY_CLUSTER = 'cluster="$CLUSTER"'
NEEDS_CLUSTER = ': "${CLUSTER:?Set CLUSTER to the name of the cluster}"'
"""The first command of a script, if no file names the cluster."""


class Change(NamedTuple):
    do: str
    undo: str
    said: str


def sacctmgr_name(what: str, name: str) -> str:
    if _MANGLED.search(name) or not name.isprintable():
        raise InputError(
            f"The {what} {name!r} cannot be exported, as sacctmgr would not keep that name. It may "
            "not hold quotes, brackets, control characters or any of , | : / \\ nor end in +."
        )
    return name


class Commands:
    """`after` has all that `before` has: deleting an association would lose its usage for good."""

    def __init__(self, before: Database, after: Database) -> None:
        self._before, self._after = before, after
        self.omitted: set[str] = set()
        """The settings that differ, and that no command sets."""
        self.changes = [*self._new_qos(), *self._changed_qos(), *self._associations()]
        """In the order to make them. They are undone in reverse."""

    def _new_qos(self) -> Iterator[Change]:
        for name in self._after.qos:
            if name not in self._before.qos:
                named = shlex.quote(f"name={sacctmgr_name('QOS', name)}")
                undo = f"sacctmgr -i delete qos where {named}"
                yield Change(f"sacctmgr -i add qos {named}", undo, f"QOS {name}: added")

    def _changed_qos(self) -> Iterator[Change]:
        """Rights to preempt are withdrawn before any is given, as Slurm refuses a loop."""
        old = {name: dict(self._before.qos.get(name, {})) for name in self._after.qos}
        for name, new in self._after.qos.items():
            was, now = (options_in(own.get("preempt", "")) for own in (old[name], new))
            if was.keys() - now:
                kept = old[name] | {"preempt": ",".join(victim for victim in was if victim in now)}
                yield from self._modified(name, old[name], kept)
                old[name] = kept
        for name, new in self._after.qos.items():
            yield from self._modified(name, old[name], new)

    def _associations(self) -> Iterator[Change]:
        for holder in self._after.from_the_top():
            new = self._after.associations[holder]
            if (old := self._before.associations.get(holder)) is not None:
                yield from self._modified(holder, old, new)
                continue
            said, kind, where = self._named(holder, exactly=False)
            pairs = self._pairs(holder, {}, new)
            yield Change(
                f"sacctmgr -i add {kind} {where} {shlex.join(pairs)}".rstrip(),
                f"sacctmgr -i delete {kind} where {self._named(holder)[2]}",
                f"{said}: added{' with ' * bool(pairs)}{' '.join(pairs)}",
            )

    def _modified(self, whose: Holder | str, old: Options, new: Options) -> Iterator[Change]:
        if not (pairs := self._pairs(whose, old, new)):
            return
        said, kind, where = self._named(whose)
        back = self._pairs(whose, new, old)
        columns = self._before.columns
        if isinstance(whose, str):
            columns = self._before.qos_columns if whose in self._before.qos else None
        for key in (pair.partition("=")[0].rstrip("+-") for pair in pairs):
            if columns is not None and spelled(key.lower()) not in (*columns, "fairshare", PARENT):
                raise InputError(
                    f"{said} needs a new {key}, and the site's listing does not show the present "
                    "one, so no way back can be written. Give the output of `sacctmgr dump` and "
                    "of `sacctmgr -P show qos`, as `schedsim collect` saves them."
                )
        modify = f"sacctmgr -i modify {kind} where {where} set"
        yield Change(
            f"{modify} {shlex.join(pairs)}",
            f"{modify} {shlex.join(back)}",
            f"{said}: {' '.join(pairs)} (back: {' '.join(back)})",
        )

    def _named(self, whose: Holder | str, *, exactly: bool = True) -> tuple[str, str, str]:
        """In words; its kind for sacctmgr; and the conditions that pick it out, quoted."""
        if isinstance(whose, str):
            return f"QOS {whose}", "qos", shlex.quote(f"name={sacctmgr_name('QOS', whose)}")
        account, user, partition = whose
        said, words = f"Account {account}", [f"name={sacctmgr_name('account', account)}"]
        if user:
            said = f"User {user} in {account}{f' and {partition}' * bool(partition)}"
            words = [f"name={sacctmgr_name('user', user)}", f"account={account}"]
            if partition:
                words.append(f"partition={sacctmgr_name('partition', partition)}")
            elif exactly and any(
                own[:2] == whose[:2] and own[2] for own in self._after.associations
            ):
                words.append('partition=""')  # or it would pick out those of every partition too
        cluster = self._after.cluster
        where = shlex.quote(f"cluster={sacctmgr_name('cluster', cluster)}") if cluster else None
        return said, "user" if user else "account", f"{shlex.join(words)} {where or _ANY_CLUSTER}"

    def _pairs(self, whose: Holder | str, old: Options, new: Options) -> list[str]:
        unset, pairs = _UNSET_FOR_QOS if isinstance(whose, str) else _UNSET, []
        for key in new | old:
            was, now = (own.get(key) or unset.get(key, "-1") for own in (old, new))
            if was == now or key == "grptresraw":  # which is usage
                continue
            if not _SETTABLE.fullmatch(key):
                self.omitted |= {title(key)} if key in _BEARING and key in new else set()
            elif key == "qos" and whose == ROOT:  # its list may be unknown, so only amend it
                for sign, ours, theirs in (("+", now, was), ("-", was, now)):
                    names = [name for name in options_in(ours) if name not in options_in(theirs)]
                    pairs += [f"QOS{sign}={','.join(names)}"] * bool(names)
            else:
                name = re.sub("(?<=MaxSubmit)(?=P)", "Jobs", title(key))  # not as it is shown
                pairs.append(f"{name}={_by_tres(was, now) if 'tres' in key else now}")
        return pairs


def _by_tres(was: str, now: str) -> str:
    """sacctmgr keeps the amount of any resource that it is not told about."""
    old, new = (
        dict(pair.split("=", 1) for pair in text.split(",") if "=" in pair) for text in (was, now)
    )
    changed = (tres for tres in new | old if new.get(tres) != old.get(tres))
    return ",".join(f"{tres}={new.get(tres, -1)}" for tres in changed) or now
