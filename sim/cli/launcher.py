"""Hands a study's replays to one of Hydra's launchers, such as submitit's for Slurm.

A launcher returns no result at all if one of its jobs dies. So the tasks, their progress and their
outcomes pass through files, and Hydra tells each job only its number.
"""

import os
import pickle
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
from typing import Any, NamedTuple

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
from sim.experiments.task import Task
from sim.io.files import atomic_write
from sim.model.errors import InputError

_MOST_JOBS = 1000
"""The most that Slurm's default MaxArraySize allows."""
_HEARTBEAT_S = 1.0
_SILENT_S = 10 * _HEARTBEAT_S
"""A job that writes no heartbeat for this long has died."""
_QUIET = ("hydra/hydra_logging=none", "hydra/job_logging=none", "hydra.output_subdir=null")


class HydraLauncher:
    """A `workers.Launch`. Its files are in a hidden folder in `out`, kept only if a job failed."""

    def __init__(self, overrides: list[str], out: Path) -> None:
        self._folder, self._failed = out.resolve() / f".launch-{uuid.uuid4().hex[:8]}", False
        place = QuotedString(str(self._folder).replace("${", "\\${"), Quote.single).with_quotes()
        self._overrides = [f"hydra.sweep.dir={place}", "hydra.job.name=schedsim", *_QUIET]
        self._overrides += overrides
        with initialize(version_base="1.3"):
            on_a_cluster = "slurm" in self._config().hydra.launcher._target_.lower()
        self._usual_jobs = _MOST_JOBS if on_a_cluster else workers.cores()  # all start at once

    def close(self) -> None:
        if self._failed:
            print(
                f"The launcher's logs are in {self._folder}. Jobs that it started may still be "
                "running; the same command reuses what they finish.",
                file=sys.stderr,
            )
        else:
            shutil.rmtree(self._folder, ignore_errors=True)
            with suppress(OSError):  # not empty
                self._folder.parent.rmdir()

    def __call__(self, tasks: Sequence[Task], jobs: int | None, report: Progress) -> workers.Begun:
        files = _Files(self._folder / f"tasks-{uuid.uuid4().hex[:8]}")
        files.folder.mkdir(parents=True)
        files.tasks.write_bytes(pickle.dumps(tasks))
        job = _Job(files, min(jobs or self._usual_jobs, len(tasks)), Path.cwd(), list(sys.path))
        failed_before, self._failed = self._failed, True  # stays so if interrupted
        with _every(_HEARTBEAT_S, lambda: report(files.done() / len(tasks))):
            problem, beats = self._launch(job), dict[int, str]()
            # A launcher returns when one job dies, while the others still work.
            while problem and beats != (beats := files.heartbeats()):
                time.sleep(_SILENT_S)
        self._failed = failed_before or bool(problem)
        if not (begun := files.heartbeats()):
            raise InputError(f"Hydra's launcher failed: {problem}")
        paths = {number: files.outcome(number) for number in begun}
        return {n: pickle.loads(p.read_bytes()) if p.exists() else None for n, p in paths.items()}

    def _config(self) -> DictConfig:
        try:
            return compose(overrides=self._overrides, return_hydra_config=True)
        except (HydraException, OmegaConfBaseException) as error:
            problem = str(error).partition("Config search path")[0]
            if "Could not find 'hydra/launcher/submitit" in problem:
                problem = "submitit is not installed. Install schedsim with its extra, [slurm]."
            raise InputError(f"Hydra's launcher: {' '.join(problem.split())}") from error

    def _launch(self, job: "_Job") -> str:
        """Return what went wrong, or an empty string."""
        with initialize(version_base="1.3"):
            config = self._config()
            callbacks: Any = _Callbacks(list(map(instantiate, config.hydra.callbacks.values())))
            context = HydraContext(GlobalHydra.instance().config_loader(), callbacks)
            try:
                launcher = Plugins.instance().instantiate_launcher(context, job, config)
                for returned in launcher.launch([[f"+batch={n}"] for n in range(job.count)], 0):
                    _ = returned.return_value  # raises what the job raised
            except Exception as error:  # whatever the launcher's own library raises
                return " ".join(str(error).split())[:500] or repr(error)
        return ""


class _Files(NamedTuple):
    """The files of one launch: its tasks, and a heartbeat and an outcome for each that began."""

    folder: Path

    @property
    def tasks(self) -> Path:
        return self.folder / "tasks.pickle"

    def outcome(self, number: int) -> Path:
        return self.folder / f"{number}.outcome"

    def beat(self, number: int, share: list[float]) -> None:
        (self.folder / f"{number}.beat").write_text(f"{share[0]} {time.time()}")

    def heartbeats(self) -> dict[int, str]:
        return {int(path.stem): path.read_text() for path in self.folder.glob("*.beat")}

    def done(self) -> float:
        return sum(float(beat.partition(" ")[0] or 0) for beat in self.heartbeats().values())


@dataclass(frozen=True)
class _Job:
    """The function that Hydra launches `count` times. Each call takes every count-th task."""

    files: _Files
    count: int
    working_folder: Path
    search_path: list[str]

    def __call__(self, config: DictConfig) -> None:
        os.chdir(self.working_folder)
        sys.path += [place for place in self.search_path if place not in sys.path]
        tasks = pickle.loads(self.files.tasks.read_bytes())
        for number in range(config.batch, len(tasks), self.count):
            self.files.beat(number, share := [0.0])
            with _every(_HEARTBEAT_S, partial(self.files.beat, number, share)):
                outcome = tasks[number](partial(share.__setitem__, 0))
                with atomic_write(self.files.outcome(number)) as path:
                    path.write_bytes(pickle.dumps(outcome))
            self.files.beat(number, [1])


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
