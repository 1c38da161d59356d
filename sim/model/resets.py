"""When usage is set back to zero, by the calendar."""

from datetime import UTC, date, datetime, time, timedelta, tzinfo

from sim.model.units import FOREVER

_MONTHS = {"monthly": 1, "quarterly": 3, "yearly": 12}
RESET_PERIODS = ("none", "daily", "weekly", *_MONTHS)


def next_reset(period: str, after: int, epoch_s: int, zone: tzinfo = UTC) -> int:
    """The first midnight later than `after` that begins a period; FOREVER for `none`.

    Both times count from time 0, which is `epoch_s` seconds from 1970. Weeks begin on Sunday.
    """
    if period == "none":
        return FOREVER
    today = datetime.fromtimestamp(epoch_s + after, zone).date()
    if period in _MONTHS:
        months = _MONTHS[period]
        years, month = divmod((today.month - 1) // months * months + months, 12)
        day = date(today.year + years, month + 1, 1)
    else:
        day = today + timedelta(days={"daily": 1, "weekly": 7 - today.isoweekday() % 7}[period])
    return int(datetime.combine(day, time(), zone).timestamp()) - epoch_s
