"""Hands a study's replays to one of Hydra's launchers, such as submitit's for Slurm.

Hydra's jobs are told only the number of a batch. The tasks, their progress and their outcomes pass
through files, so that a job that dies costs no other job's work.
"""

import itertools
import os
import pickle
import re
import shutil
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from hydra import compose, initialize
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.types import HydraContext
from hydra.utils import instantiate
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from sim.config.cell import Progress
from sim.experiments import workers
from sim.experiments.runner import Execution
from sim.model.errors import InputError, PolicyError

_MOST_JOBS = 1000
"""The most that Slurm's default MaxArraySize allows."""
_HEARTBEAT_S = 1.0
_SILENT_S = 10 * _HEARTBEAT_S
"""A job that writes no heartbeat for this long has died."""


def split(args: Sequence[str]) -> tuple[list[str], list[str]]:
    """Separate our arguments from the `hydra/...` and `hydra.` overrides."""
    theirs = [arg for arg in args if re.match(r"\+{0,2}hydra[./][\w./@-]*=", arg)]
    return [arg for arg in args if arg not in theirs], theirs


@contextmanager
def launching(overrides: list[str], execution: Execution, out: Path) -> Iterator[None]:
    """Give `execution` the launcher that the overrides name, if they name one."""
    if not overrides:
        yield
        return
    folder = out.resolve() / f".launch-{uuid.uuid4().hex[:8]}"
    launcher = _Launcher(overrides, folder)
    execution.launch, execution.shared = launcher, folder
    try:
        yield
    finally:
        if launcher.ended_well:
            shutil.rmtree(folder, ignore_errors=True)
            with suppress(OSError):  # not empty
                out.rmdir()
        else:
            print(
                f"The launcher's logs are in {folder}. Jobs that it started may still be running; "
                "the same command reuses what they finish.",
                file=sys.stderr,
            )


@dataclass(frozen=True)
class _Job:
    """The function that Hydra launches."""

    batches: list[list[Path]]
    working_folder: Path
    search_path: list[str]

    def __call__(self, config: DictConfig) -> None:
        os.chdir(self.working_folder)
        sys.path += [place for place in self.search_path if place not in sys.path]
        for path in self.batches[config.batch]:
            with _heartbeat(path.with_suffix(".progress")) as progress:
                outcome = pickle.loads(path.read_bytes())(progress)
                path.with_suffix(".partial").write_bytes(pickle.dumps(outcome))
                path.with_suffix(".partial").replace(path.with_suffix(".outcome"))


@dataclass(frozen=True)
class _Callbacks:
    """Calls the user's `hydra.callbacks` around each job. Hydra's own class for this is private."""

    callbacks: list[Any]

    def on_job_start(self, **arguments: Any) -> None:
        for callback in self.callbacks:
            callback.on_job_start(**arguments)

    def on_job_end(self, **arguments: Any) -> None:
        for callback in reversed(self.callbacks):
            callback.on_job_end(**arguments)


@contextmanager
def _every(seconds: float, action: Callable[[], object]) -> Iterator[None]:
    stop = threading.Event()

    def repeat() -> None:
        while not stop.wait(seconds):
            with suppress(OSError):  # a shared file system may falter
                action()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


@contextmanager
def _heartbeat(path: Path) -> Iterator[Progress]:
    """Write a task's progress to a file, with a counter that shows that the job is alive."""
    share, beats = [0.0], itertools.count()
    path.write_text("0")
    with _every(_HEARTBEAT_S, lambda: path.write_text(f"{share[0]} {next(beats)}")):
        yield partial(share.__setitem__, 0)


class _Launcher:
    """Runs tasks through Hydra's launcher, and relaunches those that a dead job never began."""

    def __init__(self, overrides: list[str], folder: Path) -> None:
        self._folder, self._numbers = folder, itertools.count()
        place = QuotedString(str(folder).replace("${", "\\${"), Quote.single).with_quotes()
        quiet = ["hydra/hydra_logging=none", "hydra/job_logging=none", "hydra.output_subdir=null"]
        self._overrides = [
            f"hydra.sweep.dir={place}",
            "hydra.job.name=schedsim",
            *quiet,
            *overrides,
        ]
        self.ended_well = True
        with initialize(version_base="1.3"):
            self._on_a_cluster = "slurm" in self._config().hydra.launcher._target_.lower()

    def _config(self) -> DictConfig:
        try:
            return compose(overrides=self._overrides, return_hydra_config=True)
        except (HydraException, OmegaConfBaseException) as error:
            problem = str(error).partition("Config search path")[0]
            if "Could not find 'hydra/launcher/submitit" in problem:
                problem = "submitit is not installed. Install schedsim with its extra, [slurm]."
            raise InputError(f"Hydra's launcher: {' '.join(problem.split())}") from error

    def __call__(
        self, tasks: Sequence[workers.Work], jobs: int | None, progress: Progress
    ) -> list[Exception | None]:
        """Run the tasks. A local launcher starts all its jobs at once, so it gets one per core."""
        jobs = jobs or (_MOST_JOBS if self._on_a_cluster else workers.cores())
        paths = [self._folder / f"task-{next(self._numbers)}.pickle" for _ in tasks]
        for path, task in zip(paths, tasks, strict=True):
            path.write_bytes(pickle.dumps(task))
        ended_well, self.ended_well = self.ended_well, False
        with _every(_HEARTBEAT_S, lambda: progress(sum(map(_share, paths)) / len(paths))):
            left, problem = paths, ""
            while left and (problem := self._launch(left, jobs)):
                ended_well = False
                _wait_for_survivors(left)
                unbegun = [path for path in left if not path.with_suffix(".progress").exists()]
                if len(unbegun) == len(paths):
                    raise InputError(f"Hydra's launcher failed: {problem}")
                left = unbegun if len(unbegun) < len(left) else []
        self.ended_well = ended_well
        return [_outcome(path) for path in paths]

    def _launch(self, paths: list[Path], jobs: int) -> str:
        """Run the tasks in this many jobs. Return what went wrong, or an empty string."""
        batches = [paths[first::jobs] for first in range(min(jobs, len(paths)))]
        with initialize(version_base="1.3"):
            config = self._config()
            callbacks: Any = _Callbacks(list(map(instantiate, config.hydra.callbacks.values())))
            context = HydraContext(GlobalHydra.instance().config_loader(), callbacks)
            job = _Job(batches, Path.cwd(), list(sys.path))
            try:
                launcher = Plugins.instance().instantiate_launcher(context, job, config)
                for returned in launcher.launch([[f"+batch={n}"] for n in range(len(batches))], 0):
                    _ = returned.return_value  # raises what the job raised
            except Exception as error:  # whatever the launcher's own library raises
                return " ".join(str(error).split())[:500] or repr(error)
        return ""


def _last_heartbeat(path: Path) -> str:
    try:
        return path.with_suffix(".progress").read_text()
    except OSError:
        return ""


def _share(path: Path) -> float:
    return (
        1
        if path.with_suffix(".outcome").exists()
        else float(_last_heartbeat(path).partition(" ")[0] or 0)
    )


def _wait_for_survivors(paths: list[Path]) -> None:
    """Wait until no job is alive. A launcher returns when one dies, while others still work."""
    before: list[str] = []
    while any(beats := list(map(_last_heartbeat, paths))) and beats != before:
        before = beats
        time.sleep(_SILENT_S)


def _outcome(path: Path) -> Exception | None:
    try:
        outcome: Exception | None = pickle.loads(path.with_suffix(".outcome").read_bytes())
    except OSError:
        return PolicyError(workers.KILLED)
    return outcome
