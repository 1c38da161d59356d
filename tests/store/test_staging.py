"""After a kill at any step of a swap, a whole result is there or comes back."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pytest

import sim
from sim.store.folder import own_files, result_layout
from sim.store.staging import restore, staged
from tests.support import EXAMPLE, ROOT

pytestmark = pytest.mark.filterwarnings("ignore::sim.ReplayWarning")
LAYOUT = result_layout(csv=False, report=False)
OPERATIONS = ("rename", "replace", "unlink", "rmdir", "mkdir")


def visible(folder):
    found = {path.relative_to(folder): path for path in folder.rglob("*") if path.is_file()}
    return {name: path.read_bytes() for name, path in found.items() if str(name)[0] != "."}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """An earlier sweep with a user's file in it, and a later one with other cells."""
    old, new = (tmp_path_factory.mktemp(name) for name in ("old", "new"))
    for out, nodes in ((old, [2, 3]), (new, [3, 4])):
        quick = {"replicates": 1, "report": False, "cache": False}
        sim.sweep(EXAMPLE, {"cluster.nodes": nodes}, "fifo", out=out, **quick)
        (out / "runs/notes.txt").write_text("mine")
    return old, new


def linked(source, target):
    return Path(shutil.copytree(source, target, copy_function=os.link, dirs_exist_ok=True))


@contextmanager
def before_each_operation(action):
    busy = []

    def spying(real):
        def call(*args, **keywords):
            if not busy:
                busy.append(True)
                try:
                    action()
                finally:
                    busy.clear()
            return real(*args, **keywords)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in OPERATIONS:
            patch.setattr(os, name, spying(getattr(os, name)))
        yield


def states(out, work):
    """Copies of `out` as a kill before each file operation of `work` would leave it."""
    copies = {}

    def copy():
        listing = frozenset(os.path.join(up, n) for up, *names in os.walk(out) for n in names[1])  # noqa: PTH118
        if listing not in copies:
            copies[listing] = linked(out, out.with_name(f"{out.name}-{len(copies)}"))

    with before_each_operation(copy):
        work()
    return list(copies.values())


def replace(out, new, during_swap=lambda: None):
    with staged(out, LAYOUT) as stage:
        for path in own_files(new):
            (stage / path.relative_to(new)).parent.mkdir(parents=True, exist_ok=True)
            os.link(path, stage / path.relative_to(new))
        during_swap()


def test_a_kill_at_any_step_leaves_a_whole_result_and_the_same_command_works(results, tmp_path):
    (old, new), out = results, linked(results[0], tmp_path / "o")
    wholes, seen, broken = [visible(old), visible(new)], set(), 0
    for killed in states(out, lambda: replace(out, new)):
        if visible(killed) not in wholes:
            broken += 1
            assert not (killed / "comparison.json").exists()  # so it never looks finished
        with staged_and_dropped(killed):
            seen.add(wholes.index(visible(killed)))
        assert not list(killed.glob(".*"))
    assert seen == {0, 1}
    assert broken > 60


@contextmanager
def staged_and_dropped(out):
    """Begin a command in `out`, which then fails."""
    with pytest.raises(EOFError), staged(out, LAYOUT):  # noqa: PT012
        yield
        raise EOFError


def half_swapped(results, tmp_path):
    """A folder as a kill leaves it just before the last file arrives."""
    out = linked(results[0], tmp_path / "o")
    copies = states(out, lambda: replace(out, results[1]))
    return [copy for copy in copies if not (copy / "comparison.json").exists()][-1]


@pytest.mark.slow
def test_a_kill_at_any_step_of_the_restoring_loses_nothing_either(results, tmp_path):
    out = half_swapped(results, tmp_path)
    copies = states(out, lambda: restore(out))
    assert len(copies) > 60
    for killed in copies:
        restore(killed)
        assert visible(killed) == visible(results[0])


@pytest.mark.slow
def test_interrupts_from_any_step_on_lose_nothing(results, tmp_path):
    wholes = [visible(folder) for folder in results]
    for first in count():
        out, operations = linked(results[0], tmp_path / str(first)), count()

        def interrupt(first=first, operations=operations):
            if next(operations) in (first, first + 1, first + 9):
                raise KeyboardInterrupt

        try:
            with before_each_operation(interrupt):
                replace(out, results[1])
            break
        except KeyboardInterrupt:
            restore(out)
            assert visible(out) in wholes
    assert first > 100


def test_reading_restores_too_and_a_file_in_the_way_is_kept(results, tmp_path):
    out = half_swapped(results, tmp_path)
    mine = out / "runs/fifo_cluster.nodes=2/0/jobs.parquet"
    mine.parent.mkdir(parents=True, exist_ok=True)
    mine.write_text("mine")
    with pytest.raises(sim.InputError, match="is in the way"):
        sim.load_run(mine.parent)
    assert mine.read_text() == "mine"
    mine.unlink()
    assert sim.load_run(mine.parent).config["cluster"]["nodes"] == 2
    assert visible(out) == visible(results[0])


def test_a_running_command_keeps_its_stage(results, tmp_path):
    out = linked(results[0], tmp_path / "o")

    def second_command():
        with staged_and_dropped(out):
            assert len(list(out.glob(".partial-*"))) == 2

    replace(out, results[1], second_command)
    assert visible(out) == visible(results[1])


def test_a_journal_cannot_move_files_outside_its_folder(write, tmp_path):
    mine = write("mine.txt", "mine")
    write("o/.partial-12345678/journal.json", '[[], ["../mine.txt"]]')
    with pytest.raises(sim.InputError, match="outside its folder"):
        sim.load_run(tmp_path / "o")
    assert mine.read_text() == "mine"


KILLED = """
import os, signal, sys
from sim.cli.main import main
moves = iter(range(999))
def kill(event, args):
    if event == "os.rename" and ".partial" not in str(args[1]) and next(moves) == 5:
        os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(kill)
main(sys.argv[1:])
"""


@pytest.mark.slow
def test_after_a_real_kill_the_report_and_the_same_command_work(results, schedsim):
    out = Path(shutil.copytree(results[0], "o"))
    args = ["sweep", str(EXAMPLE), "policy=fifo", "cluster.nodes=3,4", "replicates=1", "out=o"]
    args += ["cache=false", "report=false"]
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    killed = subprocess.run([sys.executable, "-c", KILLED, *args], env=env, check=False)
    assert (killed.returncode, (out / "comparison.json").exists()) == (-signal.SIGKILL, False)
    assert schedsim("report", shutil.copytree(out, "copy")).status == 0
    assert visible(results[0]).items() < visible(Path("copy")).items()
    assert schedsim(*args).status == 0
    assert visible(out).keys() == visible(results[1]).keys()
