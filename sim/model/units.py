"""Durations and counts, as people write and read them."""

import math
import re

MINUTE = 60
HOUR = 3600
DAY = 86_400
WEEK = 7 * DAY

LONGEST = 100 * 365 * DAY
"""No real duration or trace is longer; a larger value is a mistake, such as milliseconds."""

FOREVER = 10**15
"""Stands for an unlimited duration, and keeps the arithmetic in integers."""

_UNITS = {
    name: seconds
    for seconds, names in {
        1: "s sec secs second seconds",
        MINUTE: "m min mins minute minutes",
        HOUR: "h hr hrs hour hours",
        DAY: "d day days",
        WEEK: "w week weeks",
    }.items()
    for name in names.split()
}
SECONDS_PER: dict[str, float] = _UNITS | {
    name: seconds
    for seconds, names in {
        1e-3: "ms msec millis milliseconds",
        1e-6: "us µs μs usec micros microseconds",
        1e-9: "ns nanos nanoseconds",
    }.items()
    for name in names.split()
}
"""The units that a column of a table may be in, by each of their names."""
_TERM = r"(\d+(?:\.\d+)?|\.\d+)\s*([a-z]+)[\s,]*"


def seconds_in(text: str) -> float | None:
    """The length of `90s`, `1.5h` or `1d 12h`; None if the text is anything else."""
    text = text.strip().lower()
    if not re.fullmatch(f"(?:{_TERM})+", text):
        return None
    terms = re.findall(_TERM, text)
    if any(unit not in _UNITS for _, unit in terms):
        return None
    return sum(float(amount) * _UNITS[unit] for amount, unit in terms)


def human_time(seconds: float) -> str:
    """`45 s`, `12 min`, `3.4 h` or `2.1 d`."""
    if math.isnan(seconds):
        return "n/a"
    size, unit = time_unit(seconds)
    return f"{_two_figures(seconds / size)} {unit}"


def time_unit(seconds: float) -> tuple[int, str]:
    """The unit to show this in, and its length."""
    units = ((2 * DAY, DAY, "d"), (HOUR, HOUR, "h"), (90, MINUTE, "min"), (0, 1, "s"))
    return next((size, unit) for least, size, unit in units if abs(seconds) >= least)


def _two_figures(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 9.95 else f"{value:.1f}".removesuffix(".0")


def counted(count: int, noun: str) -> str:
    """`1 job` or `2,300 jobs`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def human_micros(micros: float) -> str:
    """`14.2 µs`, `3.05 ms` or `1.2 s`."""
    size, unit = (1e6, "s") if micros >= 1e6 else (1e3, "ms") if micros >= 1e3 else (1, "µs")
    return f"{float(f'{micros / size:.3g}'):,g} {unit}"


def human_bytes(size: float) -> str:
    """In powers of two where the size is a multiple of 1,024 but not of 1,000."""
    base, suffix = (1024, "iB") if size % 1024 == 0 and size % 1000 else (1000, "B")
    power = min(4, int(math.log(size + 0.5, base))) if size >= 1 else 0
    return f"{size / base**power:.4g} {' KMGT'[power] + suffix if power else 'B'}"
