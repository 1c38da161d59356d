"""`schedsim collect DIR [key=value ...]`"""

import shlex
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from time import time

from sim.cli.arguments import parse_arguments
from sim.cli.terminal import tell
from sim.collect.anonymizing import anonymized
from sim.collect.commands import Slurm
from sim.collect.folder import check_free, write_folder
from sim.collect.gathering import Gathering
from sim.collect.listing import Listing
from sim.model import keys
from sim.model.errors import InputError
from sim.model.schema import FLAG, PERIOD, Group, Kind, declared, key
from sim.model.text import printable
from sim.model.units import counted, seconds_in

_MOST_QUERIES = 5000


def _moment(name: str, value: object) -> datetime | int:
    if seconds_in(str(value)) is not None:
        return keys.duration(name, value)
    with suppress(ValueError):
        if 1971 <= (when := datetime.fromisoformat(str(value))).year <= 2200:
            return when
    raise InputError(
        f"{name}={value} is not a date such as 2026-03-01 or 2026-03-01T09:30, or a time before "
        "now such as 90d."
    )


_MOMENT = Kind(_moment, "a date, or a time before now")


class CollectKeys(Group):
    since: datetime | int = key("90d", _MOMENT, "Take the jobs that waited or ran from then on.")
    before: datetime | int | None = key(None, _MOMENT, "And up to then. Null: now.")
    anonymize: bool = key(False, FLAG, "Replace names with numbered ones, and drop free text.")
    chunk_s: int = key("7d", PERIOD, "The longest period to ask sacct for at once.")
    timeout_s: int = key("10m", PERIOD, "Give up on a command after this long.")


KEYS = {"Collecting": declared(CollectKeys)}


def main(args: list[str]) -> None:
    folder, chosen = _read_arguments(args)
    now = int(time())
    since, before = _period(chosen, now)
    check_free(folder)

    site = Gathering(
        Slurm(lambda line: print(f"$ {printable(line)}", flush=True), chosen.timeout_s)
    )
    site.gather(since, before, now, chosen.chunk_s)
    files, left_out = anonymized(site.files) if chosen.anonymize else (site.files, [])
    write_folder(folder, files)

    print(f"\nWrote to {folder}:")
    for name, content in files.items():
        rows = counted(len(content.rows), "row") if isinstance(content, Listing) else ""
        print(f"  {name:<18}{rows}".rstrip())
    if chosen.anonymize:
        print(
            "Names are replaced. Times, sizes and GPU models are not: read it before you share it."
        )
    print(f"Next: schedsim compare {shlex.quote(str(folder))} policy=fair_tree,fair_share")
    tell("warning: ", [*site.warnings(), *left_out])


def _read_arguments(args: list[str]) -> tuple[Path, CollectKeys]:
    paths, overrides = parse_arguments(args)
    for name, values in overrides.items():
        if len(values) > 1:
            raise InputError(f"{name} has {len(values)} values, and collect takes one.")
    chosen = CollectKeys.parse("", {name: values[0] for name, values in overrides.items()})
    if len(paths) != 1:
        raise InputError("collect takes one argument: the folder to write.")
    return Path(paths[0]).expanduser(), chosen


def _period(chosen: CollectKeys, now: int) -> tuple[int, int | None]:
    """Return the period's ends in seconds since 1970. The second is None if it runs up to now."""

    def seconds(when: datetime | int) -> int:
        return int(when.timestamp()) if isinstance(when, datetime) else max(now - when, 1)

    since = seconds(chosen.since)
    before = now if chosen.before is None else min(seconds(chosen.before), now)
    if since >= before:
        first, last = map(datetime.fromtimestamp, (since, before))
        raise InputError(f"The period is empty: since is {first}, and before is {last}.")
    if before - since > _MOST_QUERIES * chosen.chunk_s:
        raise InputError(f"That needs over {_MOST_QUERIES:,} calls of sacct. Set a longer chunk.")
    return since, before if before < now else None
