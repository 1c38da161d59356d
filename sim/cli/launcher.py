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

from hydra import compose, initialize
from hydra._internal.callbacks import Callbacks  # which a HydraContext cannot do without
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.types import HydraContext
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from sim.config.cell import Progress
from sim.experiments import workers
from sim.experiments.runner import Execution
from sim.model.errors import InputError, PolicyError

_MOST_JOBS = 1000
"""The most that Slurm's default MaxArraySize allows."""
_BEAT_S = 1.0
_SILENT_S = 10 * _BEAT_S
"""A job that gives no sign of life for this long has died."""


def split(args: Sequence[str]) -> tuple[list[str], list[str]]:
    """Ours, and Hydra's own."""
    theirs = [arg for arg in args if re.match(r"\+{0,2}hydra[./][\w./@-]*=", arg)]
    return [arg for arg in args if arg not in theirs], theirs


@contextmanager
def launching(overrides: list[str], means: Execution, out: Path) -> Iterator[None]:
    """Gives `means` the launcher that the overrides name, if they name one."""
    if not overrides:
        yield
        return
    folder = out.resolve() / f".launch-{uuid.uuid4().hex[:8]}"
    launcher = _Launcher(overrides, folder)
    means.launch, means.shared = launcher, folder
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
            with _beating(path.with_suffix(".progress")) as progress:
                outcome = pickle.loads(path.read_bytes())(progress)
                path.with_suffix(".partial").write_bytes(pickle.dumps(outcome))
                path.with_suffix(".partial").replace(path.with_suffix(".outcome"))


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
def _beating(path: Path) -> Iterator[Progress]:
    share, beats = [0.0], itertools.count()
    path.write_text("0")
    with _every(_BEAT_S, lambda: path.write_text(f"{share[0]} {next(beats)}")):
        yield partial(share.__setitem__, 0)


class _Launcher:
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
        """A local launcher starts all its jobs at once, so it gets one for each core."""
        jobs = jobs or (_MOST_JOBS if self._on_a_cluster else workers.cores())
        paths = [self._folder / f"task-{next(self._numbers)}.pickle" for _ in tasks]
        for path, task in zip(paths, tasks, strict=True):
            path.write_bytes(pickle.dumps(task))
        ended_well, self.ended_well = self.ended_well, False
        with _every(_BEAT_S, lambda: progress(sum(map(_share, paths)) / len(paths))):
            left, problem = paths, ""
            while left and (problem := self._launch(left, jobs)):
                ended_well = False
                _outwait(left)
                unbegun = [path for path in left if not path.with_suffix(".progress").exists()]
                if len(unbegun) == len(paths):
                    raise InputError(f"Hydra's launcher failed: {problem}")
                left = unbegun if len(unbegun) < len(left) else []
        self.ended_well = ended_well
        return [_outcome(path) for path in paths]

    def _launch(self, paths: list[Path], jobs: int) -> str:
        """Returns what went wrong, if anything did."""
        batches = [paths[first::jobs] for first in range(min(jobs, len(paths)))]
        with initialize(version_base="1.3"):
            config = self._config()
            context = HydraContext(GlobalHydra.instance().config_loader(), Callbacks(config))
            job = _Job(batches, Path.cwd(), list(sys.path))
            try:
                launcher = Plugins.instance().instantiate_launcher(context, job, config)
                for returned in launcher.launch([[f"+batch={n}"] for n in range(len(batches))], 0):
                    _ = returned.return_value  # raises what the job raised
            except Exception as error:  # whatever the launcher's own library raises
                return " ".join(str(error).split())[:500] or repr(error)
        return ""


def _sign(path: Path) -> str:
    try:
        return path.with_suffix(".progress").read_text()
    except OSError:
        return ""


def _share(path: Path) -> float:
    return 1 if path.with_suffix(".outcome").exists() else float(_sign(path).partition(" ")[0] or 0)


def _outwait(paths: list[Path]) -> None:
    """A launcher gives up at the first job that died, while others may still be at work."""
    before: list[str] = []
    while any(signs := list(map(_sign, paths))) and signs != before:
        before = signs
        time.sleep(_SILENT_S)


def _outcome(path: Path) -> Exception | None:
    try:
        outcome: Exception | None = pickle.loads(path.with_suffix(".outcome").read_bytes())
    except OSError:
        return PolicyError(workers.KILLED)
    return outcome
