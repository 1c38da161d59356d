"""`schedsim export` from end to end: which cell, what is replayed, and what is refused."""

import json
import os

import pandas as pd
import pytest

from sim.config.grid import make_cells
from sim.export import nearest, omissions, subject
from sim.export.slurm.conf_text import ConfText
from sim.export.target import Option
from sim.model.errors import InputError
from sim.store.study import Recommendation, Study, Tables

QUICK = ("replicates=1", "out=out")


def listing(tmp_path):
    return json.loads((tmp_path / "out/export.json").read_text())


@pytest.mark.slow
def test_a_fair_tree_cell_loses_nothing(schedsim, site, tmp_path):
    before = {path: path.read_bytes() for path in site.iterdir()}
    keys = ("policy.priority_weight_qos=0", "limits.gpus_per_user=4", "limits.max_time=3m")
    printed = schedsim("export", site, "to=slurm", *keys, *QUICK)
    assert "exactly the cell's results" in printed.out
    assert len(printed.out.splitlines()) < 35
    distances = listing(tmp_path)["distance"]
    assert distances["export"] == 0 < distances["present"]
    assert before == {path: path.read_bytes() for path in site.iterdir()}


@pytest.mark.slow
def test_what_is_replayed_is_what_was_written(schedsim, trace, tmp_path, monkeypatch):
    command = ("export", *trace("x/eval", "Z/eval"), "policy=priority", "to=slurm", *QUICK)
    monkeypatch.setattr(nearest, "CHOOSING_COPIES", 1)
    assert schedsim(*command).status == 0
    assert "name the account z-eval" in (tmp_path / "out/README.txt").read_text(encoding="utf-8")
    faithful, whole = listing(tmp_path)["distance"]["export"], ConfText.whole
    monkeypatch.setattr(ConfText, "whole", lambda self: whole(self).replace("preempt/qos", "none"))
    schedsim(*command)
    assert listing(tmp_path)["distance"]["export"] > faithful + 0.1
    found = pd.read_parquet(tmp_path / "out/differences.parquet").set_index(["group", "metric"])
    assert found.loc[("Z/eval", "wait_mean_s")].difference > 600


def test_a_kueue_cell_loses_nothing(schedsim, trace):
    keys = ("policy=kueue", "policy.reclaim_within_cohort=Any", "policy.fair_sharing=true")
    printed = schedsim("export", *trace("A b", "a/B"), *keys, "to=kueue", *QUICK)
    assert "exactly the cell's results" in printed.out


def test_what_every_replay_assumes_is_named(site):
    given = {"cluster.nodes": [5], "placement": ["spread"], "site.capacity": [8]}
    (cell,) = make_cells({"trace.file": [str(site)], **given})
    hardware, *others = omissions.of_surroundings(subject.of_keys(cell, site))
    assert "cluster.nodes" in hardware
    assert others == ["site.capacity", "placement=spread"]


def tables(**waits):
    rows = [
        {"cell": label, "by": "team", "group": "a"}
        | dict.fromkeys([*nearest.OVERALL, *nearest.BY_ACCOUNT], 1)
        | {"wait_mean_s": wait}
        for label, wait in waits.items()
    ]
    return Tables(pd.DataFrame(rows), pd.DataFrame(rows))


def test_the_distance():
    gap = (340 - 100) / (340 + 100 + 60)
    assert nearest.distance(tables(cell=100, b=340), "b") == pytest.approx((gap / 5 + gap / 2) / 2)


def test_the_search_keeps_the_nearest_and_on_a_tie_the_first():
    class Replays:
        def beside(self, rivals, numbers, roughly):
            assert min(numbers) == 5  # not the copies that are reported
            return tables(cell=1000, **{label: sum(own.values()) for label, own in rivals.items()})

    choices = [
        [Option(f"a{wait}", {"a": wait}) for wait in (100, 990, 5000)],
        [Option(f"b{wait}", {"b": wait}) for wait in (0, 10)],
    ]
    found = nearest.search(choices, dict, Replays(), first_copy=5)
    assert (found.keys, len(found.trials)) == ({"a": 990, "b": 0}, 4)


def study(**fields):
    return Study(kind="sweep", results=pd.DataFrame(), groups=None, runs={}, warnings={}, **fields)


def test_the_choice_of_a_cell():
    labels = ["fifo", "fair_share window=1d", "fair_share window=7d"]
    advice = Recommendation("wait_p90_s", [], {}, cell=labels[2])
    assert subject._chosen(None, labels, study(recommendation=advice)) == labels[2]
    assert subject._chosen(None, labels[:2], study(incumbent="fifo")) == labels[1]
    assert subject._chosen("window=1d", labels, study(recommendation=advice)) == labels[1]
    assert subject._chosen(None, ["easy seed=1", "easy seed=2"], study()) == "easy seed=1"
    for name in (None, "fair_share", "easy"):
        with pytest.raises(InputError, match="'cell=fair_share window=7d'"):
            subject._chosen(name, labels, study(incumbent="fifo"))


@pytest.mark.slow
def test_inputs_that_changed_since_the_run_are_found(schedsim, site, tmp_path):
    assert schedsim("run", site, "out=run", "report=false").status == 0
    made = (tmp_path / "run/run.json").stat().st_mtime

    def after(name, old, new):
        text = (site / name).read_text()
        (site / name).write_text(text.replace(old, new))
        os.utime(site / name, (made + 9, made + 9))
        printed = schedsim("export", "run", "to=slurm", *QUICK)
        (site / name).write_text(text)
        os.utime(site / name, (made - 9, made - 9))
        return printed

    assert "jobs.txt has changed" in after("jobs.txt", "pretrain12", "other").err
    assert "tree.cfg has changed" in after("tree.cfg", "=25", "=26").err
    assert "saved since: " + str(site / "qos.txt") in after("qos.txt", "gpu=6", "gpu=2").err
    assert not (tmp_path / "out").exists()
    harmless = after("slurm.conf", "KillWait=2", "KillWait=3")
    assert (harmless.status, "saved after the run" in harmless.err) == (0, True)
    (site / "events.txt").unlink()
    assert "gone: " + str(site / "events.txt") in schedsim("export", "run", "to=slurm").err
    (site / "events.txt").touch()
    assert "stored result" in schedsim("export", "run", "to=slurm", "policy=fifo").err


@pytest.mark.slow
def test_a_study_exports_its_new_cell_with_its_own_numbers(schedsim, site, tmp_path):
    keys = ("policy=fifo", "replicates=2", "report=false", "workers=1")
    assert schedsim("compare", site, *keys, "out=study").status == 0
    assert schedsim("export", "study", "to=slurm", "out=out").status == 0
    assert listing(tmp_path)["cell"] == "fifo"
    stored = pd.read_parquet(tmp_path / "study/results.parquet").groupby("cell").wait_mean_s.mean()
    found = pd.read_parquet(tmp_path / "out/differences.parquet")
    found = found[(found.by == "all") & (found.metric == "wait_mean_s")].set_index("baseline")
    assert found.before.to_dict() == {"cell": stored["fifo"], "present": stored["fair_tree"]}


@pytest.mark.slow
def test_only_its_own_unedited_files_are_replaced(schedsim, trace, tmp_path):
    command = ("export", *trace(), "policy=fifo", *QUICK)
    assert schedsim(*command, "to=slurm").status == schedsim(*command, "to=kueue").status == 0
    assert not (tmp_path / "out/after/slurm.conf").exists()
    again = ("policy=kueue", "policy.manifests=out/after/manifests.yaml", "to=kueue")
    assert "also an input" in schedsim(*command, *again).err
    (tmp_path / "out/undo.sh").write_text("mine")
    assert "undo.sh" in schedsim(*command, "to=kueue").err
    assert (tmp_path / "out/undo.sh").read_text() == "mine"


@pytest.mark.parametrize(
    ("args", "error"),
    [
        ([], "needs to=slurm or to=kueue"),
        (["to=pbs"], "slurm"),
        (["to=slurm", "policy=fifo,easy"], "takes one"),
        (["to=slurm", "csv=true"], "csv does not apply"),
        (["to=slurm", "cell=fifo"], "holds no study"),
        (["to=slurm", "policy=recorded"], "own record"),
        (["to=slurm", "policy=mine.py:order"], "is a plug-in"),
        (["to=kueue", "policy=sjf"], "stand for the rules of sjf"),
        (["to=slurm", "namespace=a"], "only to to=kueue"),
        (["to=kueue", "namespace=A b"], "not a Kubernetes name"),
    ],
)
def test_bad_commands(schedsim, trace, write, tmp_path, args, error):
    write("mine.py", "from sim.policies import Fifo\nclass order(Fifo): pass\n")
    printed = schedsim("export", *trace(), "out=out", *args)
    assert (printed.status, error in printed.err) == (2, True), printed.err
    assert not (tmp_path / "out").exists()
