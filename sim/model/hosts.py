"""Slurm's lists of hosts, such as `gpu[01-16],login`."""

import itertools
import math
import re

from sim.model.errors import InputError

MAX_HOSTS = 10**6

_HOST = re.compile(r"(?:[^\s,\[\]]|\[[^\[\]]*\])+")
_RANGE = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18}))?")


def expand_hosts(text: str, where: str, most: int = MAX_HOSTS) -> list[str]:
    """`n[01-02,7],login` gives n01, n02, n7 and login. `where` begins any error message."""
    shown = f"{where}: the host list {text[:60]}"
    if _HOST.sub("", text).replace(",", "").strip():
        raise InputError(f"{shown} has a bracket without its partner.")
    hosts: list[str] = []
    for host in _HOST.findall(text):
        parts = re.split(r"[\[\]]", host)
        brackets = [[_range(item, shown) for item in part.split(",")] for part in parts[1::2]]
        count = math.prod(sum(len(numbers) for numbers, _ in ranges) for ranges in brackets)
        if len(hosts) + count > most:
            raise InputError(f"{shown} names more than {most:,} hosts.")
        choices = [[part] for part in parts]
        choices[1::2] = [
            [f"{number:0{width}}" for numbers, width in ranges for number in numbers]
            for ranges in brackets
        ]
        hosts += map("".join, itertools.product(*choices))
    return hosts


def _range(text: str, shown: str) -> tuple[range, int]:
    """Return the numbers in a range like `01-16`, and the width to which they are padded."""
    ends = _RANGE.fullmatch(text.strip())
    if ends is None or int(ends[2] or ends[1]) < int(ends[1]):
        raise InputError(f"{shown} has {text[:40]!r} where a number or a range like 01-16 belongs.")
    return range(int(ends[1]), int(ends[2] or ends[1]) + 1), len(ends[1])
