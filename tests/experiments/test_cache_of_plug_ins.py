"""A plug-in's replay is reused exactly as long as what it really loaded is unchanged."""

import importlib
import sys
from pathlib import Path

import pandas as pd
import pytest

import sim
from sim.io import loaded
from tests.support import EXAMPLE

pytestmark = pytest.mark.filterwarnings("ignore::sim.ReplayWarning")
ORDER = "\ndef order(job, view): return sign() * job.gpus\n"
BY_LOCATION = """
from importlib.util import module_from_spec, spec_from_file_location
spec = spec_from_file_location("h", "lib/sign.py")
spec.loader.exec_module(h := module_from_spec(spec))
sign = lambda: h.SIGN
"""
ON_ITS_OWN_PATH = """
import sys
def sign():
    if "lib" not in sys.path: sys.path.append("lib")
    import sign
    return sign.SIGN
"""
WAYS = {
    "import": "import lib.sign\nsign = lambda: lib.sign.SIGN",
    "by name": "import importlib\nsign = lambda: importlib.import_module('lib.' + 'sign').SIGN",
    "by location": BY_LOCATION,
    "on its own path": ON_ITS_OWN_PATH,
    "runpy": "import runpy\nS = runpy.run_path('lib/sign.py')['SIGN']\nsign = lambda: S",
    "as data": "import pathlib\nsign = lambda: int(pathlib.Path('lib/sign.py').read_text()[5:])",
}
COMPARE = ("compare", EXAMPLE, "cluster.nodes=2", "policy=fifo,p.py:order", "replicates=1")
COMPARE += ("report=false", "warmup=0s", "out=o")


def wait():
    return pd.read_parquet("o/results.parquet").wait_mean_s[1]


@pytest.fixture(scope="module")
def right():
    policies = {str(n): lambda job, view, *, n=n: n * job.gpus for n in (1, -1)}
    table = sim.compare(EXAMPLE, policies, cluster={"nodes": 2}, replicates=1, warmup=0)
    assert table.wait_mean_s.nunique() == 2
    return table.wait_mean_s.tolist()


@pytest.fixture
def restart(monkeypatch, tmp_path):
    """Forget the test's modules and what was loaded, as a new process would."""

    def restart():
        for name, module in list(sys.modules.items()):
            home = vars(module).get("__file__") or ""
            is_a_tests = Path(home).is_relative_to(tmp_path.parent)
            if is_a_tests or name in ("lib", "sign") or name.startswith(loaded.RUN_FROM_A_FILE):
                del sys.modules[name]
        sys.path_importer_cache.clear()
        importlib.invalidate_caches()
        monkeypatch.setattr(loaded, "_first_seen", {})

    restart()
    yield restart
    restart()


@pytest.mark.parametrize("way", WAYS)
def test_an_edit_to_what_was_loaded_is_seen_and_nothing_else_is(
    schedsim, write, restart, right, way
):
    write("p.py", WAYS[way] + ORDER)
    write("lib/sign.py", "SIGN=1")
    assert (schedsim(*COMPARE).status, wait()) == (0, right[0])
    restart()
    write("lib/unused.py", "")
    assert "Reused 2" in schedsim(*COMPARE).err
    restart()
    write("lib/sign.py", "SIGN=-1000")
    assert "Reused 1" in schedsim(*COMPARE).err
    assert wait() == right[1]


def test_a_replay_by_code_that_was_edited_after_its_import_is_not_reused(
    schedsim, write, restart, right
):
    write("p.py", WAYS["import"] + ORDER)
    write("lib/sign.py", "SIGN=1")
    schedsim(*COMPARE)
    write("lib/sign.py", "SIGN=-1000")
    schedsim(*COMPARE)  # Python still runs the old module
    restart()
    schedsim(*COMPARE)
    assert wait() == right[1]


def test_a_module_of_the_same_name_elsewhere_is_another(
    schedsim, write, restart, right, monkeypatch
):
    write("p.py", "import sign as h\nsign = lambda: h.SIGN" + ORDER)
    for expected, folder, value in zip(right, "ab", (1, -1), strict=True):
        restart()
        monkeypatch.syspath_prepend(write(f"{folder}/sign.py", f"SIGN={value}").parent)
        schedsim(*COMPARE)
        assert wait() == expected


@pytest.mark.slow
def test_in_worker_processes(schedsim_process, write, right):
    write("p.py", ON_ITS_OWN_PATH + ORDER)
    for text, reused, expected in (("1", "", 0), ("1", "Reused 2", 0), ("-1000", "Reused 1", 1)):
        write("lib/sign.py", f"SIGN={text}")
        printed = schedsim_process(*COMPARE, "workers=2")
        assert (printed.status, reused in printed.err, wait()) == (0, True, right[expected])


@pytest.mark.slow
def test_replays_by_two_versions_of_a_module_are_not_mixed(schedsim, write, restart, monkeypatch):
    write("p.py", WAYS["import"] + ORDER)
    module, real = write("lib/sign.py", "SIGN=1"), loaded.so_far

    def as_if_in_a_new_worker():
        module.write_text(module.read_text() + "0")
        return real()._replace(files={str(module): loaded.digest_of(module)})

    monkeypatch.setattr(loaded, "so_far", as_if_in_a_new_worker)
    assert "sign.py is not as it was" in schedsim(*COMPARE, "replicates=2", "workers=1").err
