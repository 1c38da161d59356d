"""Reads the output of nccl-tests, in its old and new layouts and under any launcher's prefixes."""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from sim.io.files import read_text
from sim.model.errors import InputError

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
_COLLECTIVES = {
    "allreduce": "all_reduce",
    "allgather": "all_gather",
    "reducescatter": "reduce_scatter",
    "alltoall": "all_to_all",
    "broadcast": "broadcast",
}
_ROUNDING = 0.005
"""Of the printed bandwidths."""


class Row(NamedTuple):
    size: int
    time_us: float
    algbw: float
    busbw: float
    shards: float
    """The size over that of `count` elements: the ranks, if the collective divides its buffer."""
    op: str | None
    root: int
    in_place_unchecked: bool


@dataclass
class _Test:
    """The rows of one collective on one set of ranks."""

    line: int
    named: str | None = None
    hosts: dict[int, str] = field(default_factory=dict)
    """By rank, as far as they are listed."""
    gpus: set[str] = field(default_factory=set)
    rows: list[Row] = field(default_factory=list)
    needs_footer: bool = False


class Benchmark(NamedTuple):
    collective: str
    ranks: tuple[float, float]
    """The least and the most that the log allows."""
    gpus_per_node: int | None
    gpu: str | None
    points: list[tuple[int, float]]
    """(bytes, microseconds), out of place."""


class Log(NamedTuple):
    benchmarks: list[Benchmark]
    forced: dict[str, str]
    """`algorithm` and `protocol`, where the log shows that they were set."""
    skipped: Counter[str]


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
        what = (
            "only collectives that are not modelled" if tests else "no table of nccl-tests results"
        )
        raise InputError(f"{path} has {what}.")
    names = {"ALGO": "algorithm", "PROTO": "protocol"}
    forced = {names[said[1]]: said[2] for line in lines if (said := _FORCED.search(line))}
    return Log(list(merged.values()), forced, skipped)


def _split(lines: list[str], path: Path, skipped: Counter[str]) -> list[_Test]:
    tests = [_Test(1)]
    for number, line in enumerate(lines, 1):
        named, preamble = _NAMED.search(line), "nThread" in line
        header = re.search(r"\b(size\s+count|bytes\s+N)\s+type\b", line)
        if (named or preamble or header) and (
            tests[-1].rows or (preamble and tests[-1].needs_footer)
        ):
            _check_finished(tests[-1], path)
            tests.append(_Test(number))
        test = tests[-1]
        if named:
            test.named = named[1]
        elif preamble:
            test.needs_footer = True
        elif rank := _RANK.search(line):
            if re.search(r"\bGroup\s+[1-9]", line):
                raise InputError(
                    f"{path}, line {number}: the ranks are split into groups. "
                    "Run the test without NCCL_TESTS_SPLIT."
                )
            test.hosts[int(rank[1])] = rank[2]
            test.gpus.add(rank[3].strip())
        elif "Avg bus bandwidth" in line or "Out of bounds values" in line:
            if "FAILED" in line:
                raise InputError(
                    f"{path}, line {number}: the test gave wrong values, so its times mean nothing."
                )
            test.needs_footer = False
        elif re.search(_ROW_START, line):
            row = _row(line)
            if (
                (found := _ROW.search(line))
                and row
                and found["wrong"].isdecimal()
                and found["wrong"].strip("0")
            ):
                raise InputError(f"{path}, line {number}: the test gave wrong values.")
            if row is None and not any(map(str.strip, lines[number:])):
                raise InputError(
                    f"{path}, line {number}: the log is cut short in the middle of a row."
                )
            if row is None or not row.size:
                skipped["that are garbled" if row is None else "of 0 bytes"] += 1
            else:
                test.rows.append(row)
    _check_finished(tests[-1], path)
    return [test for test in tests if test.rows]


def _check_finished(test: _Test, path: Path) -> None:
    if test.needs_footer:
        raise InputError(
            f"{path} is cut short: the test that starts at line {test.line} has no closing "
            "'Avg bus bandwidth' line."
        )


def _row(line: str) -> Row | None:
    """None unless the size, time and bandwidth agree with each other."""
    found = _ROW.search(line)
    if not found or found["time"].count(".") > 1 or not float(found["time"]):
        return None
    size, time, algbw = int(found["size"]), float(found["time"]), float(found["algbw"])
    # The oldest layout prints milliseconds.
    for time_us in (time, time * 1000):
        if abs(size / time_us / 1e3 - algbw) <= 2 * _ROUNDING + 0.03 * algbw:
            shards = size / (int(found["count"]) * _TYPE_BYTES[found["type"]] or 1)
            unchecked = found["wrong"] != "N/A" and "N/A" in found["rest"]
            op = None if found["op"] == "none" else found["op"]
            return Row(
                size,
                time_us,
                algbw,
                float(found["busbw"]),
                shards,
                op,
                int(found["root"] or -1),
                unchecked,
            )
    return None


def _joined(tests: list[_Test]) -> list[_Test]:
    """Some scripts run one test for each size. A small size alone does not show its collective."""
    joined: dict[tuple[object, ...], _Test] = {}
    for number, test in enumerate(tests):
        row = test.rows[-1]
        kind = (
            test.named,
            *test.hosts.values(),
            row.op,
            row.root,
            round(row.shards),
            row.in_place_unchecked,
        )
        first = joined.setdefault(kind if test.hosts else (number,), test)
        if first is not test:
            first.rows += test.rows
    return list(joined.values())


def _collective(test: _Test, path: Path) -> str | None:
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
    # These two print the same numbers. AlltoAll cannot check in place.
    named = [
        name
        for word, name in _COLLECTIVES.items()
        if word in re.sub(r"[\W_]", "", path.name.lower())
    ]
    return "all_to_all" if row.in_place_unchecked or named == ["all_to_all"] else "all_gather"


def _benchmark(test: _Test, collective: str, path: Path) -> Benchmark:
    if len(test.gpus) > 1:
        raise InputError(f"{path} mixes GPUs: {', '.join(sorted(test.gpus))}.")
    least, most = _possible_ranks(test, collective)
    listed = max(test.hosts, default=-1) + 1
    ranks = listed if listed and least <= listed <= most else None
    # A list may be cut short or abridged. It shows a node's size if it runs on to the next node.
    unbroken = Counter(takewhile(bool, map(test.hosts.get, range(len(test.hosts)))))
    whole = unbroken.total() == ranks
    if whole and len(set(unbroken.values())) > 1:
        raise InputError(f"{path} has different numbers of ranks on its nodes.")
    gpus_per_node = max(unbroken.values()) if whole or len(unbroken) > 1 else None
    if listed > most:
        raise InputError(
            f"{path} lists {listed} ranks, but its bandwidths are those of {most:.0f}."
        )
    points = [(row.size, row.time_us) for row in test.rows]
    return Benchmark(
        collective,
        (ranks, ranks) if ranks else (least, most),
        gpus_per_node,
        next(iter(test.gpus), None),
        points,
    )


def _possible_ranks(test: _Test, collective: str) -> tuple[float, float]:
    """The range that the numbers allow. For AllReduce, busbw / algbw is 2 (n − 1) / n."""
    if collective == "broadcast":
        return 1, float("inf")
    row = max(test.rows, key=lambda row: (row.algbw, row.size))
    if collective != "all_reduce":
        return round(row.shards), round(row.shards)
    low = (row.busbw - _ROUNDING) / (row.algbw + _ROUNDING)
    high = (row.busbw + _ROUNDING) / (row.algbw - _ROUNDING) if row.algbw > _ROUNDING else 2
    least, most = (2 / (2 - ratio) if ratio < 2 else float("inf") for ratio in (low, high))
    return least - 1e-6, most + 1e-6
