"""Metrics' values as people read them: in units, and with intervals."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from sim.analysis import findings, metrics
from sim.analysis.metrics import Unit
from sim.model.units import DAY, HOUR, MINUTE, human_time, time_unit

_NEGLIGIBLE = 0.05
"""Less than this, in seconds, percent or units, is written as 0 on a first page."""


def percent(value: float) -> str:
    return "n/a" if math.isnan(value) else f"{round(value, 3) + 0.0:.1%}"


def whole(value: float) -> str:
    """A whole number; below 10, two significant figures."""
    if math.isnan(value):
        return "n/a"
    if 0 < abs(value) < 0.01:
        return "<0.01" if value > 0 else "0"
    return (f"{value:.2g}" if 0 < abs(value) < 10 else f"{value + 0.0:,.0f}").replace("-", "−")


def clock_unit(end_s: float) -> tuple[int, str]:
    """The unit of a time axis that is this long, in seconds and by name."""
    units = ((DAY, "day"), (HOUR, "hour"), (MINUTE, "minute"), (0, "second"))
    return next((size or 1, name) for size, name in units if end_s >= 3 * size)


def moment(time_s: float, end_s: float) -> str:
    """A time as a place on the axis that ends at `end_s`, such as `day 3.5`."""
    size, name = clock_unit(end_s)
    return f"{name} {time_s / size:,.1f}"


def shown(metric: str) -> Callable[[float], str]:
    """The function that writes one of the metric's values."""
    formats: dict[Unit, Callable[[float], str]] = {
        Unit.SECONDS: lambda seconds: human_time(seconds).replace("-", "−"),
        Unit.SHARE: percent,
        Unit.LOAD: lambda load: "n/a" if math.isnan(load) else f"{load:.2f}",
        Unit.NUMBER: whole,
        Unit.UNKNOWN: partial(exact, metric),
    }
    return formats[metrics.named(metric).unit]


def unit_of(metric: str, value: float) -> tuple[float, str]:
    """The size and the symbol of the unit in which to show this value."""
    if (unit := metrics.named(metric).unit) is Unit.SECONDS:
        return time_unit(0 if math.isnan(value) else value)
    return (0.01, "%") if unit is Unit.SHARE else (1, "")


def exact(metric: str, value: float, *, change: bool = False) -> str:
    """The value to four significant figures, which is enough to compare it with a limit."""
    if math.isnan(value):
        return "n/a"
    size, unit = unit_of(metric, value)
    amount = f"{float(f'{value / size:.4g}'):{'+' * change},.10g}"
    return _with_unit(amount, unit, change=change)


def interval(metric: str, mean: float, margin: float, *, change: bool = False) -> str:
    """Write `mean ± margin` in one unit, rounded at the margin's first figure."""
    if math.isnan(mean):
        return "n/a"
    size, unit = unit_of(metric, max(abs(mean), margin))
    sign, any_scale = "+" * change, metrics.named(metric).unit is Unit.UNKNOWN
    if not margin > 1e-9 * abs(mean):
        places = 0 if abs(mean / size) >= (100 if unit == "%" else 10) or not mean else 1
        amount = f"{mean / size:{sign},.{places + (0 < abs(mean / size) < 1)}f}"
        amount = exact(metric, mean, change=change) if any_scale else amount
        return _with_unit(amount + " ± 0" * bool(change and margin >= 0), unit, change=change)
    least = 10 if change else 2  # a difference gets two figures, so that its verdict is evident
    most = 15 if any_scale else 2
    places = next((n for n in range(most) if margin / size >= least * 10**-n), most)
    if change and 0 < abs(mean) - margin < 2 * size / 10**places:
        places += 1  # or rounding might show an interval that includes 0
    bound = math.ceil(margin / size * 10**places - 1e-9) / 10**places
    middle = round(mean / size, places) + 0.0
    return _with_unit(f"{middle:{sign},.{places}f} ± {bound:,.{places}f}", unit, change=change)


def difference(
    metric: str, before: float, change: float, margin: float, *, brief: bool = False
) -> str:
    """Write a change, and say if it is not detectable. With a margin of NaN it is just written."""
    written = interval(metric, change, margin, change=True)
    if not abs(change) <= margin:
        return written
    if findings.is_large(metric, before, before + change):
        return f"large but uncertain ({written})"
    return "none" if brief else "none detectable" + f" ({written})" * bool(margin)


def rough(metric: str, value: float, margin: float) -> str:
    """The value, rounded as the margin supports, to one or two figures; a share, to percents."""
    if math.isnan(value):
        return "n/a"
    size, unit = unit_of(metric, value)
    if abs(value / size) < _NEGLIGIBLE and metrics.named(metric).unit is not Unit.UNKNOWN:
        return _with_unit("0", unit, change=False)
    first = _place(value / size)
    finest = first - (2 if unit == "%" and margin < 0.005 and first > 0 else 1)
    supported = _place(margin / size / 2) if margin > 0 else finest  # ±12 supports the units
    place = min(min(first, 0) if unit == "%" else first, max(finest, supported))
    amount = round(value / size, -place)
    if unit_of(metric, amount * size)[1] != unit:  # 60 min is 1 h
        return rough(metric, amount * size, margin)
    is_exact_share = unit == "%" and amount != 100  # whose zeros say how precise it is
    text = f"{amount:.{-place}f}" if is_exact_share else _at_place(amount, place)
    return _with_unit(text, unit, change=False)


def told_apart(metric: str, values: Sequence[float], texts: Sequence[str]) -> list[str]:
    """The values' rough `texts`; or finer ones, if those hide a fifth's change from the first."""
    pairs = zip(values, texts, strict=True)
    if any(text == texts[0] and abs(own - values[0]) > abs(values[0]) / 5 for own, text in pairs):
        return [rough(metric, own, math.nan) for own in values]
    return list(texts)


def rough_range(metric: str, change: float, margin: float) -> str:
    """A change as `−50 to −10 min`: its interval, rounded outwards at the margin's first figure."""
    if not margin > 0.01 * abs(change):
        size, unit = unit_of(metric, change)
        place = _place(change / size) - 1
        return _with_unit(
            _at_place(round(change / size, -place), place, "+"), unit, change=True
        ) * bool(change)
    size, unit = unit_of(metric, abs(change) + margin)
    ends = []
    for end, outwards in (
        ((change - margin) / size, math.floor),
        ((change + margin) / size, math.ceil),
    ):
        place = _place(margin / size)
        if abs(change) > margin:  # or rounding might show an interval that includes 0
            place = min(place, _place(end))
        ends.append(_at_place(outwards(end / 10**place) * 10**place, place, "+"))
    return _with_unit(" to ".join(ends), unit, change=True)


def _place(value: float) -> int:
    """The power of ten of the first figure."""
    return math.floor(math.log10(abs(value))) if value else 0


def _at_place(value: float, place: int, sign: str = "") -> str:
    text = f"{value + 0.0:{sign * bool(value)},.{max(0, -place)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def _with_unit(amount: str, unit: str, *, change: bool) -> str:
    suffix = unit if unit == "%" and not change else f" {unit.replace('%', 'pt')}"
    return (amount.replace("-", "−") + suffix).rstrip()
