"""Reads the output of nccl-tests, in its old and new layouts and under any launcher's prefixes."""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple, NoReturn

from sim.io.files import read_text
from sim.io.table import plain
from sim.model.errors import InputError
from sim.network.algorithms import COLLECTIVES

_TYPE_BYTES = {
    **dict.fromkeys(["int8", "uint8", "char", "f8e4m3", "f8e5m2"], 1),
    **dict.fromkeys(["half", "bfloat16"], 2),
    **dict.fromkeys(["int", "int32", "uint32", "float"], 4),
    **dict.fromkeys(["int64", "uint64", "double"], 8),
}
_LAUNCHER_TAG = re.compile(r"\[\d+,\d+\]<std(?:out|err)>:|\x1b\[[\d;]*m")
_ROW_START = (
    rf"(?<![\w.])(?P<size>\d{{1,18}})\s+(?P<count>\d{{1,18}})\s+(?P<type>{'|'.join(_TYPE_BYTES)})\b"
)
_ROW = re.compile(
    _ROW_START
    + r"\s+(?:(?P<op>[a-z]+)\s+)?(?:(?P<root>-?\d{1,9})\s+)?(?P<time>\d[\d.]{0,15}(?:e\+\d\d?)?)\s+"
    r"(?P<algbw>\d{1,9}\.\d+)\s+(?P<busbw>\d{1,9}\.\d+)\s+(?P<wrong>\S+)(?P<rest>.*)"
)
_RANK = re.compile(r"Rank\s+(\d{1,9})\s.*?\bon\s+(\S+)\s+device\s+\d+\s+\[[^\]]*\]\s*(.*)")
_NAMED = re.compile(r"Collective test starting: (\w+?)_perf")
_FORCED = re.compile(r"NCCL_(ALGO|PROTO)(?: set by environment to |=)(\w+)\s*$")
_COLLECTIVES = {plain(name): name for name in COLLECTIVES}
_ROUNDING = 0.005
"""The most by which a printed bandwidth can be off."""


class _Row(NamedTuple):
    """One row of an nccl-tests table."""

    size: int
    time_us: float
    algbw: float
    busbw: float
    shards: float
    """`size` over the bytes of `count` elements: the ranks, if the collective splits its buffer."""
    op: str | None
    root: int
    in_place_unchecked: bool


@dataclass
class _Test:
    """The rows of one collective on one set of ranks."""

    line: int
    named: str | None = None
    hosts: dict[int, str] = field(default_factory=dict)
    """The host of each rank that the log lists."""
    gpus: set[str] = field(default_factory=set)
    rows: list[_Row] = field(default_factory=list)
    needs_footer: bool = False
    """True from the test's preamble until its closing line."""


class Benchmark(NamedTuple):
    """The measured times of one collective on one set of ranks."""

    collective: str
    ranks: tuple[float, float]
    """The fewest and the most ranks that are consistent with the log."""
    gpus_per_node: int | None
    gpu: str | None
    points: list[tuple[int, float]]
    """(bytes, microseconds), out of place."""


class Log(NamedTuple):
    path: Path
    benchmarks: list[Benchmark]
    forced: dict[str, str]
    """`algorithm` and `protocol`, where the log shows that they were set."""
    skipped: Counter[str]
    """The number of unusable rows, by the reason."""


def read_log(path: Path) -> Log:
    lines = _LAUNCHER_TAG.sub("", read_text(path)).splitlines()
    skipped: Counter[str] = Counter()
    tests = _split(lines, path, skipped)
    merged: dict[tuple[object, ...], Benchmark] = {}
    for test in _joined(tests):
        if (collective := _collective(test, path)) is None:
            skipped["of a collective that is not modelled"] += len(test.rows)
            continue
        found = _benchmark(test, collective, path)
        merged.setdefault(found[:-1], found._replace(points=[])).points.extend(found.points)
    if not merged:
        if tests:
            raise InputError(f"{path} has only collectives that are not modelled.")
        raise InputError(f"{path} has no table of nccl-tests results.")
    names = {"ALGO": "algorithm", "PROTO": "protocol"}
    forced = {names[said[1]]: said[2] for line in lines if (said := _FORCED.search(line))}
    return Log(path, list(merged.values()), forced, skipped)


def _split(lines: list[str], path: Path, skipped: Counter[str]) -> list[_Test]:
    """Split a log into its tests, and count the rows that cannot be used in `skipped`."""

    def stop(problem: str) -> NoReturn:
        raise InputError(f"{path}, line {number}: {problem}")

    tests = [test := _Test(1)]
    for number, line in enumerate(lines, 1):
        named, preamble = _NAMED.search(line), "nThread" in line
        begins = named or preamble or re.search(r"\b(size\s+count|bytes\s+N)\s+type\b", line)
        if (begins and test.rows) or (preamble and test.needs_footer):
            tests.append(test := _Test(number))
        if named:
            test.named = named[1]
        elif preamble:
            test.needs_footer = True
        elif rank := _RANK.search(line):
            if re.search(r"\bGroup\s+[1-9]", line):
                stop("the ranks are split into groups. Run the test without NCCL_TESTS_SPLIT.")
            test.hosts[int(rank[1])] = rank[2]
            test.gpus.add(rank[3].strip())
        elif "Avg bus bandwidth" in line or "Out of bounds values" in line:
            if "FAILED" in line:
                stop("the test gave wrong values, so its times mean nothing.")
            test.needs_footer = False
        elif (found := _ROW.search(line)) and (row := _row(found)):
            if found["wrong"].isdecimal() and found["wrong"].strip("0"):
                stop("the test gave wrong values.")
            if row.size:
                test.rows.append(row)
            else:
                skipped["of 0 bytes"] += 1
        elif re.search(_ROW_START, line):
            if not any(map(str.strip, lines[number:])):
                stop("the log is cut short in the middle of a row.")
            skipped["that are garbled"] += 1
    if unfinished := next((test for test in tests if test.needs_footer), None):
        raise InputError(
            f"{path} is cut short: the test that starts at line {unfinished.line} has no closing "
            "'Avg bus bandwidth' line."
        )
    return [test for test in tests if test.rows]


def _row(found: re.Match[str]) -> _Row | None:
    """Parse a row. Return None unless its size, time and bandwidth agree with each other."""
    if found["time"].count(".") > 1 or not (time := float(found["time"])):
        return None
    size, algbw, busbw = int(found["size"]), float(found["algbw"]), float(found["busbw"])
    shards = size / (int(found["count"]) * _TYPE_BYTES[found["type"]] or 1)
    op, root = None if found["op"] == "none" else found["op"], int(found["root"] or -1)
    unchecked = found["wrong"] != "N/A" and "N/A" in found["rest"]
    for time_us in (time, time * 1000):  # the oldest layout prints milliseconds
        if abs(size / time_us / 1e3 - algbw) <= 2 * _ROUNDING + 0.03 * algbw:
            return _Row(size, time_us, algbw, busbw, shards, op, root, unchecked)
    return None


def _joined(tests: list[_Test]) -> list[_Test]:
    """Join tests that ran one size each, since a small size alone does not show the collective."""
    joined: dict[tuple[object, ...], _Test] = {}
    for number, test in enumerate(tests):
        row = test.rows[-1]
        collective = (test.named, row.op, row.root, round(row.shards), row.in_place_unchecked)
        key = (collective, *test.hosts.values()) if test.hosts else (number,)
        if (first := joined.setdefault(key, test)) is not test:
            first.rows += test.rows
    return list(joined.values())


def _collective(test: _Test, path: Path) -> str | None:
    """Identify a test's collective by its name or its columns. None if it is not modelled."""
    if test.named:
        return _COLLECTIVES.get(test.named.replace("_", ""))
    row = max(test.rows, key=lambda row: row.size)
    if row.shards < 1.5:
        if row.op:
            return "all_reduce" if row.root < 0 else None  # with a root, it is Reduce
        return "broadcast" if row.root >= 0 else None
    if row.op:
        return "reduce_scatter"
    if row.root >= 0:  # Gather or Scatter
        return None
    # AllGather and AlltoAll print the same numbers, but AlltoAll cannot check in place.
    named = [name for word, name in _COLLECTIVES.items() if word in plain(path.name)]
    return "all_to_all" if row.in_place_unchecked or named == ["all_to_all"] else "all_gather"


def _benchmark(test: _Test, collective: str, path: Path) -> Benchmark:
    if len(test.gpus) > 1:
        raise InputError(f"{path} mixes GPUs: {', '.join(sorted(test.gpus))}.")
    least, most = _possible_ranks(test, collective)
    listed = max(test.hosts, default=-1) + 1
    ranks = listed if listed and least <= listed <= most else None
    # The list of ranks may be partial. It gives a node's size only if it reaches a second node.
    leading = Counter(takewhile(bool, map(test.hosts.get, range(len(test.hosts)))))
    lists_all = leading.total() == ranks
    if lists_all and len(set(leading.values())) > 1:
        raise InputError(f"{path} has different numbers of ranks on its nodes.")
    gpus_per_node = max(leading.values()) if lists_all or len(leading) > 1 else None
    if listed > most:
        why = f"its bandwidths are those of {most:.0f}"
        raise InputError(f"{path} lists {listed} ranks, but {why}.")
    points = [(row.size, row.time_us) for row in test.rows]
    possible = (ranks, ranks) if ranks else (least, most)
    return Benchmark(collective, possible, gpus_per_node, next(iter(test.gpus), None), points)


def _possible_ranks(test: _Test, collective: str) -> tuple[float, float]:
    """Bound the ranks from the numbers alone. For AllReduce, busbw / algbw is 2 (n − 1) / n."""
    if collective == "broadcast":
        return 1, float("inf")
    row = max(test.rows, key=lambda row: (row.algbw, row.size))
    if collective != "all_reduce":
        return round(row.shards), round(row.shards)
    low = (row.busbw - _ROUNDING) / (row.algbw + _ROUNDING)
    high = (row.busbw + _ROUNDING) / (row.algbw - _ROUNDING) if row.algbw > _ROUNDING else 2
    least, most = (2 / (2 - ratio) if ratio < 2 else float("inf") for ratio in (low, high))
    return least - 1e-6, most + 1e-6
