"""Cuts a job's SubmitLine down to the options that bear on its schedule, renamed."""

from collections.abc import Callable

from sim.model.submit_line import options_in


def reduced(line: str, rename: Callable[[str, str], str]) -> str:
    """`rename` takes an option's long name, without dashes, and its value."""
    command = "".join(line.split()[:1]).rpartition("/")[2]
    if command not in ("sbatch", "srun", "salloc"):
        return ""
    options = (
        name if value is None else f"{name}={rename(name[2:], value)}"
        for name, value in options_in(line)
    )
    return " ".join([command, *options])
