"""What only SubmitLine records: throttles, dependencies, several partitions and the like.

It has the options typed on the command line, without their quotes, and none from #SBATCH lines.
"""

import re
from collections.abc import Iterator

import pandas as pd

from sim.io.table import TEXT

_SHORT = {"a": "array", "d": "dependency", "p": "partition", "J": "job-name"}
_SHORT |= {"w": "nodelist", "x": "exclude", "C": "constraint"}
_READ = (*_SHORT.values(), "exclusive", "reservation", "nice")
_SHORT_FLAGS = "EhHIkKlOQsuvVWXZ"
_LONG_FLAGS = frozenset(
    """contiguous exclusive get-user-env hold ignore-pbs immediate kill-on-bad-exit label
    multi-prog nice no-kill no-requeue no-shell overcommit overlap oversubscribe parsable
    preserve-env propagate pty quiet reboot requeue spread-job test-only unbuffered use-min-nodes
    verbose wait x11 exact""".split()  # noqa: SIM905
)
"""Options that take no value, or only after `=`."""
_WORTH_READING = (
    r" (?:-[adwxC]|--(?:arr|dep|excl|res|nice|nodel|const)|(?:-p|--partition)[= ]?\S*,)"
)


def options_of(lines: pd.Series) -> pd.DataFrame:
    """Return a column for each option that is read, by its long name. A bare flag is `yes`."""
    if not lines.str.contains("singleton", regex=False).any():  # which needs every job's name
        lines = lines[lines.str.contains(_WORTH_READING)]
    codes, distinct = lines.factorize()
    found = pd.DataFrame([dict(_options(line)) for line in distinct], columns=_READ, dtype=TEXT)
    return found.take(codes).set_axis(lines.index)


def _options(line: str) -> Iterator[tuple[str, str]]:
    """Yield the options before the script or the command to run."""
    words = iter(line.split()[1:])
    for word in words:
        if not (option := re.fullmatch(r"--([\w-]+)(?:=(.*))?|-(\w)(.*)", word)):
            return
        name, value = option[1] or _SHORT.get(option[3], ""), option[2] or option[4]
        if name == "wrap":
            return
        is_flag = name in _LONG_FLAGS if option[1] else option[3] in _SHORT_FLAGS
        if not (value or is_flag or "=" in word):
            value = next(words, "")
        if name in _READ:
            yield name, value or "yes"
