"""Runs tasks on this machine, one after another or in worker processes."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from typing import Any

from sim.config.cell import Progress
from sim.model.errors import PolicyError

Work = Callable[[Progress], Exception | None]
"""Returns what went wrong, if anything did."""
Launch = Callable[[Sequence[Work], int | None, Progress], list[Exception | None]]
"""Carries out tasks, on so many workers if a number is given."""

KILLED = "Its process died. It may have run out of memory or time."
_BEGUN = 1e-9

_done: Any = None
"""In a worker: how far along each task is, shared with the parent."""


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_all(
    tasks: Sequence[Work], workers: int | None, progress: Progress
) -> list[Exception | None]:
    workers = workers or cores()
    if min(workers, len(tasks)) > 1:
        return _in_processes(tasks, workers, progress)

    def report(number: int, share: float) -> None:
        progress((number + share) / len(tasks))

    return [task(partial(report, number)) for number, task in enumerate(tasks)]


def _in_processes(
    tasks: Sequence[Work], workers: int, progress: Progress
) -> list[Exception | None]:
    """A process that dies takes its pool along. The tasks then under way are each tried alone."""
    done = multiprocessing.RawArray("d", len(tasks))
    outcomes: dict[int, Exception | None] = {}

    def attempt(numbers: list[int], count: int) -> list[int]:
        chosen = {number: tasks[number] for number in numbers}
        outcomes.update(_pool(chosen, count, done, lambda: progress(sum(done) / len(tasks))))
        return [number for number in numbers if number not in outcomes]

    left = list(range(len(tasks)))
    while left := attempt(left, workers):
        if not (suspects := [number for number in left if done[number]]):
            raise PolicyError(
                "The worker processes could not start. A script needs the guard "
                '`if __name__ == "__main__":`, and policies that they can import; or use workers=1.'
            )
        for number in suspects:
            if attempt([number], 1):
                outcomes[number] = PolicyError(KILLED)
        left = [number for number in left if number not in outcomes]
    return [outcomes[number] for number in range(len(tasks))]


def _pool(
    tasks: dict[int, Work], workers: int, done: Any, tick: Callable[[], None]
) -> dict[int, Exception | None]:
    """The outcomes of those that ended before the pool broke, if it did."""
    if not tasks:
        return {}
    context = multiprocessing.get_context("spawn")  # forking is unsafe beside the bar's thread
    not_ours = set(multiprocessing.active_children())
    futures = {}
    with ProcessPoolExecutor(min(workers, len(tasks)), context, _join, (done,)) as pool:
        try:
            for number, task in tasks.items():
                futures[number] = pool.submit(_work, number, task)
            while wait(futures.values(), 0.1).not_done:
                tick()
        except BrokenProcessPool:
            pass
        except BaseException:
            for process in set(multiprocessing.active_children()) - not_ours:
                process.terminate()
            raise
    return {
        number: future.result()
        for number, future in futures.items()
        if not isinstance(future.exception(), BrokenProcessPool)
    }


def _join(done: Any) -> None:
    global _done
    _done = done
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent stops its workers
    threading.Thread(target=_follow_parent, daemon=True).start()


def _follow_parent() -> None:
    """A parent that is killed outright cannot stop its workers."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _work(number: int, task: Work) -> Exception | None:
    def report(share: float) -> None:
        _done[number] = max(share, _BEGUN)

    report(0)
    outcome = task(report)
    report(1)
    return outcome
