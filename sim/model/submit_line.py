"""The options in a Slurm job's SubmitLine that bear on its schedule. It has lost its quotes."""

import re
from collections.abc import Iterator
from functools import cache

_KEPT = {
    "-a": "--array",
    "-d": "--dependency",
    "-p": "--partition",
    "-J": "--job-name",
    "-w": "--nodelist",
    "-x": "--exclude",
    "-C": "--constraint",
}
OPTIONS = (*_KEPT.values(), "--exclusive", "--reservation", "--nice")
_OPTION = re.compile("--?[A-Za-z]")
_SHORT_FLAGS = "EHIKOQVXZhklsuv"
_LONG_FLAGS = (
    *("bcast", "bell", "compress", "consolidate-segments", "contiguous", "disable-status"),
    *("exact", "exclusive", "external-launcher", "get-user-env", "hold", "ignore-pbs", "immediate"),
    *("kill-command", "kill-on-bad-exit", "label", "multi-prog", "nice", "no-allocate", "no-bell"),
    *("no-kill", "no-requeue", "no-shell", "oom-kill-step", "overcommit", "overlap"),
    *("oversubscribe", "parsable", "preserve-env", "propagate", "pty", "quiet"),
    *("quit-on-interrupt", "reboot", "requeue", "resv-ports", "send-libs", "spread-job"),
    *("spread-segments", "stepmgr", "test-only", "unbuffered", "use-min-nodes", "verbose", "wait"),
    "x11",
)
"""Options that never take the next word as their value."""


def options_in(line: str) -> Iterator[tuple[str, str | None]]:
    """Yield each of OPTIONS that the line has, with its value; None for a bare flag."""
    command, *words = line.split() or [""]
    if command.rpartition("/")[2] in ("sbatch", "srun", "salloc"):
        for option, value in _options(words):
            if name := _long_name(option):
                yield name, value


def _options(words: list[str]) -> Iterator[tuple[str, str | None]]:
    """Yield the options before the script or `--wrap`, after which they are the job's own."""
    words = words[::-1]
    while words and _OPTION.match(words[-1]):
        word = words.pop()
        if word.startswith("--"):
            option, equals, attached = word.partition("=")
            is_flag = (_long_name(option) or option)[2:] in _LONG_FLAGS
        else:
            letters = word[1:].lstrip(_SHORT_FLAGS)
            option, equals, attached = f"-{letters[:1]}", "", letters[1:]
            is_flag = option in ("-", "-W")
        if option == "--wrap":
            return
        if attached or equals:
            yield option, attached
        elif is_flag:
            yield option, None
        elif words and not words[-1].startswith("-"):
            yield option, words.pop()


@cache
def _long_name(option: str) -> str | None:
    """Name an option that is kept. Slurm takes any start of a name that fits no other."""
    fitting = [name for name in OPTIONS if len(option) > 4 and name.startswith(option)]
    return _KEPT.get(option) or (fitting[0] if len(fitting) == 1 else None)
