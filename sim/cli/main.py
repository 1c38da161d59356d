"""Finds the verb, and turns errors into messages and exit statuses."""

import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from types import FrameType, ModuleType

from sim.io.encoding import collect_warnings
from sim.model.errors import InputError, PolicyError, suggest
from sim.model.text import printable
from sim.version import __version__

VERBS = (
    "run",
    "compare",
    "sweep",
    "check",
    "inspect",
    "explain",
    "validate",
    "report",
    "collective",
    "steptime",
    "calibrate",
)
USAGE = """\
schedsim replays GPU job traces through cluster schedulers.

Usage:
  schedsim run [TRACE] [key=value ...]                  one replay
  schedsim compare [TRACE] policy=A,B [key=value ...]   the same jobs under each; A is the baseline
  schedsim sweep [TRACE] KEY=A,B KEY=C,D [...]          a grid of settings, and the best of them
  schedsim check BASELINE.yaml [update=true]            fail if a metric has become worse
  schedsim inspect TRACE [out=FILE.csv]                 what was read, skipped and assumed
  schedsim explain RUN_DIR JOB_ID                       why a job, or an account's jobs, waited
  schedsim validate TRACE [policy=NAME]                 simulated against recorded waits
  schedsim report DIR [figures=true]                    rebuild a report from stored tables
  schedsim collective [TABLE.csv] [key=value ...]       time a collective: nodes=4 bytes=1GiB
  schedsim steptime [TABLE.csv] [key=value ...]         time a step: model=llama3_70b gpus=64
  schedsim calibrate LOG ... [out=FILE.yaml]            fit a cluster's links to nccl-tests logs

With no trace, a generated lab of 1,024 GPUs runs. Common keys:
  policy=NAME          fifo, easy, partition, priority, fair_share, fair_tree, kueue, FILE.py:Name
  policy.window=7d     the policy's own keys; durations carry units
  cluster=NAME         h100, a100, b200, pcie and others; cluster.nodes=N sets the size
  accounts.file=FILE   the budget tree
  assume=nothing       durations as recorded, and preemption for free
  replicates=5         compare shaken copies of the trace, for 95% intervals
  out=DIR              where results go

Add --keys to a run or compare command to list every key and its value."""


def main(argv: Sequence[str] | None = None) -> int:
    args = list(sys.argv[1:] if argv is None else argv)
    if args[:1] == ["--version"]:
        print(f"schedsim {__version__}")
        return 0
    if not args or args[0] == "help" or {"-h", "--help"} & set(args):
        print(USAGE, file=sys.stdout if args else sys.stderr)
        return 0 if args else 2
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a terminal may not know every name's letters
    previous = signal.signal(signal.SIGTERM, _interrupt)
    try:
        if args[0] not in VERBS:
            raise InputError(f"There is no command {args[0]}. {suggest(args[0], VERBS)}")
        if (here := str(Path.cwd())) not in sys.path:
            sys.path.append(here)  # for plug-ins, as `python -m sim` has it
        with collect_warnings([]) as unclaimed:  # about files that belong to no result
            status = _load(args[0], own_process=argv is None).main(args[1:]) or 0
        sys.stderr.writelines(f"warning: {printable(text)}\n" for text in unclaimed)
        return status
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, PolicyError, OSError) as error:
        print("\n".join(map(printable, f"error: {error}".split("\n"))), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0


def _load(verb: str, *, own_process: bool) -> ModuleType:
    """A process of our own is spared the work that is of no use to a command."""
    if own_process:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy's idle threads would spin
        gc.set_threshold(1_000_000)
    module = import_module(f"sim.cli.{verb}")
    if own_process:
        gc.freeze()  # what imports make is never garbage, so it need not be searched
        gc.set_threshold(100_000)
    return module


def _interrupt(number: int, frame: FrameType | None) -> None:
    raise KeyboardInterrupt
