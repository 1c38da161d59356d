import json
from pathlib import Path

import pandas as pd
import pytest

import sim
from sim.analysis import metrics
from sim.store.folder import result_layout
from sim.store.staging import staged
from sim.store.tables import SCHEMAS
from tests.support import EXAMPLE, job, replay


def files(folder):
    return {
        path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


@pytest.mark.parametrize("trace", [EXAMPLE, [job("huge", 0, 9, 99)]])
def test_a_stored_run_is_the_run_and_its_metrics_follow_from_its_tables(tmp_path, trace):
    run = replay(trace, {"reserve": True}, 4, assume="default", out=tmp_path, report=False)
    stored = sim.load_run(tmp_path)
    for name in SCHEMAS:
        pd.testing.assert_frame_equal(getattr(stored, name), getattr(run, name))
    assert (stored.info, stored.config) == (run.info, run.config)
    assert metrics.compute(stored) == pytest.approx(stored.metrics, nan_ok=True)


def test_a_newer_format_or_a_damaged_folder_is_refused(tmp_path):
    replay(EXAMPLE, out=tmp_path, report=False)
    (tmp_path / "jobs.parquet").write_bytes(b"PAR1")
    with pytest.raises(sim.InputError, match="damaged or incomplete"):
        sim.load_run(tmp_path)
    (tmp_path / "run.json").write_text(json.dumps({"format_version": 999}))
    with pytest.raises(sim.InputError, match="format version 999"):
        sim.load_run(tmp_path)


def test_csv_is_safe_in_a_spreadsheet(tmp_path):
    replay(
        [job("=1+1", 0, 9, 16, "@é", priority=-1)], nodes=2, out=tmp_path, report=False, csv=True
    )
    assert (
        (tmp_path / "jobs.csv")
        .read_bytes()
        .decode()
        .splitlines()[1]
        .startswith("'=1+1,'@é,,batch,16,-1,")
    )
    assert ",0 1,8 8," in (tmp_path / "attempts.csv").read_text(encoding="utf-8")


def test_success_replaces_the_whole_earlier_result_and_nothing_else(tmp_path, write):
    replay(EXAMPLE, out=tmp_path, report=False, csv=True)
    write("notes.txt", "mine")
    replay([job("a", 0, 9, 1)], out=tmp_path, report=False)
    assert len(sim.load_run(tmp_path).jobs) == 1
    assert [path.name for path in tmp_path.iterdir() if path.suffix in (".csv", ".txt", "")] == [
        "notes.txt"
    ]


@pytest.mark.slow
def test_only_what_the_earlier_result_wrote_is_removed(tmp_path, write):
    quiet = {"out": tmp_path, "report": False}
    with pytest.warns(sim.ReplayWarning):
        sim.compare(EXAMPLE, replicates=1, **quiet)
    replay(EXAMPLE, out=tmp_path / "runs" / "mine", report=False)
    mine = write("jobs.csv", "mine")
    for _ in range(2):
        replay(EXAMPLE, **quiet)
    assert [path.name for path in (tmp_path / "runs").iterdir()] == ["mine"]
    assert not (tmp_path / "results.parquet").exists()
    with pytest.raises(sim.InputError, match=r"jobs\.csv that is not part"):
        replay(EXAMPLE, csv=True, **quiet)
    assert mine.read_text() == "mine"


def test_someone_elses_files_are_never_replaced(tmp_path, write):
    mine = write("config.yaml", "mine")
    with pytest.raises(sim.InputError, match=r"config\.yaml that is not part of a schedsim result"):
        replay(EXAMPLE, out=tmp_path)
    assert mine.read_text() == "mine"


@pytest.mark.parametrize("renames", [0, 3, 12])
def test_an_interruption_during_the_swap_restores_the_earlier_result(
    tmp_path, monkeypatch, renames
):
    replay(EXAMPLE, out=tmp_path, report=False)
    before, rename, calls = files(tmp_path), Path.rename, iter(range(99))

    def flaky(source, target):
        if next(calls) == renames:
            raise KeyboardInterrupt
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", flaky)
    with pytest.raises(KeyboardInterrupt):
        replay([job("a", 0, 9, 1)], out=tmp_path, report=False)
    assert files(tmp_path) == before


def test_a_failure_leaves_no_new_folder(tmp_path):
    def fail_halfway():
        with staged(tmp_path / "a" / "b", result_layout(csv=False, report=False)) as stage:
            (stage / "metrics.json").touch()
            raise KeyError

    with pytest.raises(KeyError):
        fail_halfway()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", ["config.yaml", "metrics.json", "run.json"])
def test_an_emptied_file_is_damage(schedsim, write, name):
    replay(EXAMPLE, out="o", report=False)
    for text in ("", "[]", "null", "{}"):
        write(f"o/{name}", text)
        for command in (("explain", "o", "1"), ("report", "o")):
            printed = schedsim(*command)
            assert (printed.status, "damaged" in printed.err) == (2, True)


def test_a_table_or_column_newer_than_the_folder_is_blank_but_a_lost_table_is_damage(tmp_path):
    run = replay(EXAMPLE, out=tmp_path, report=False)
    run.attempts.drop(columns=["lost_s", "slowdown"]).to_parquet(tmp_path / "attempts.parquet")
    (tmp_path / "reservations.parquet").unlink()
    with pytest.raises(sim.InputError, match="damaged or incomplete"):
        sim.load_run(tmp_path)
    info = json.loads((tmp_path / "run.json").read_text())
    info["tables"].remove("reservations")
    (tmp_path / "run.json").write_text(json.dumps(info))
    older = sim.load_run(tmp_path)
    pd.testing.assert_frame_equal(older.reservations, run.reservations)
    assert older.attempts.dtypes.equals(run.attempts.dtypes)
    assert (set(older.attempts.lost_s), older.attempts.slowdown.count()) == ({0}, 0)
