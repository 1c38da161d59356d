"""Runs Slurm's commands, each as a list of arguments, and shows them."""

import os
import re
import shlex
import subprocess
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from sim.collect.listing import SEPARATOR, Listing
from sim.model.errors import InputError
from sim.model.units import human_time

_USERS_DEFAULTS = ("SACCT_", "SQUEUE_", "SCONTROL_", "SLURM_CLUSTERS", "SLURM_TIME_FORMAT")
"""These variables would filter or reformat the output, or take it from another cluster."""
_UNKNOWN_FIELD = re.compile(
    r"(?:Invalid field requested|Unknown field|Invalid job format specification)\W+([\w-]+)"
)


class CommandFailed(InputError):  # noqa: N818
    """A command is missing or gave no usable answer."""


class Slurm:
    """The commands of one cluster. `show` is given each before it runs."""

    def __init__(self, show: Callable[[str], None], timeout_s: int) -> None:
        self._show, self._timeout_s = show, timeout_s
        self.warnings: list[str] = []

    def run(self, *args: str, epoch_times: bool = False) -> str:
        """Return what a command prints. Its dates are in UTC, or else in seconds since 1970."""
        settings = {"TZ": "UTC"} | ({"SLURM_TIME_FORMAT": "%s"} if epoch_times else {})
        self._show(_as_typed([*map("=".join, settings.items()), *args]))
        env = {k: v for k, v in os.environ.items() if not k.startswith(_USERS_DEFAULTS)}
        try:
            done = subprocess.run(
                args,
                env=env | settings | {"SLURM_BITSTR_LEN": "0"},  # lists of array tasks, uncut
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=self._timeout_s,
            )
        except FileNotFoundError:
            raise CommandFailed(f"{args[0]} is not on the PATH.") from None
        except OSError as error:
            raise CommandFailed(f"{args[0]} cannot be run: {error.strerror}.") from error
        except subprocess.TimeoutExpired:
            waited = human_time(self._timeout_s)
            raise CommandFailed(f"{args[0]} took over {waited}, which is the timeout.") from None
        out, err = (data.decode(errors="backslashreplace") for data in (done.stdout, done.stderr))
        said = [line.strip() for line in err.split("\n") if line.strip()]
        errors = [line for line in said if re.search(r"\b(?:error|fatal):", line)]
        # When the database refuses a query, sacct may print its header and exit with 0.
        is_refused = bool(errors) and "\n" not in out.strip()
        if done.returncode or is_refused or _UNKNOWN_FIELD.search(err):
            why = " ".join(list(dict.fromkeys(errors or said))[-3:]) or f"status {done.returncode}"
            raise CommandFailed(f"{args[0]} failed: {why.rstrip('.')}.")
        self.warnings += [f"{args[0]} answered, but said: {line}" for line in errors[:3]]
        return out

    def listing(
        self, args: Sequence[str], delimiter: str = "|", *, epoch_times: bool = False
    ) -> Listing:
        """Return the table that a command prints."""
        listing = Listing.parse(self.run(*args, epoch_times=epoch_times), delimiter)
        if len(listing.header) < 2:
            raise CommandFailed(f"{args[0]} printed no table.")
        return listing

    def listing_of(
        self, fields: list[str], command: Callable[[list[str]], list[str]], delimiter: str = "|"
    ) -> Listing:
        """Run `command(fields)`. Any field that this Slurm lacks is taken out of `fields`."""
        while True:
            args = command(fields)
            try:
                return self.listing(args, delimiter, epoch_times=True)
            except CommandFailed as failure:
                unknown = {name.lower() for name in _UNKNOWN_FIELD.findall(str(failure))}
                lacking = [name for name in fields if name.lower() in unknown]
                if not lacking:
                    raise
            for name in lacking:
                fields.remove(name)
                self.warnings.append(f"This Slurm's {args[0]} has no field {name}.")


def slurm_date(seconds: int) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%S}"


def _as_typed(words: Sequence[str]) -> str:
    """Write a command as one would type it in bash."""
    return " ".join(f"${word!r}" if SEPARATOR in word else shlex.quote(word) for word in words)
