import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

import sim
from sim.analysis.metrics import Unit, named
from sim.experiments.baseline_file import read_baseline
from tests.support import EXAMPLE, EXAMPLE_ACCOUNTS, ROOT

pytestmark = pytest.mark.filterwarnings("ignore::sim.ReplayWarning")
FILE = Path("site/ci/base.yaml")


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    trace, accounts = (shutil.copy(path, site) for path in (EXAMPLE, EXAMPLE_ACCOUNTS))
    settings = {"accounts": accounts, "cluster": {"nodes": 3}, "policy": "easy", "replicates": 1}
    assert sim.check(site / "ci/base.yaml", trace, update=True, **settings).passed.all()
    return site


@pytest.fixture(autouse=True)
def moved(recorded, schedsim):
    """Every test has the baseline in another place than it was made in."""
    shutil.copytree(recorded, "site")


def stored(name="easy"):
    return yaml.safe_load(FILE.read_text())["scenarios"][name]


def edit(metrics=None, **changes):
    scenario = stored() | changes
    scenario["metrics"] |= metrics or {}
    FILE.write_text(yaml.safe_dump({"scenarios": {"easy": scenario}}))


def failures(**settings):
    table = sim.check(FILE, **settings)
    return dict(table[~table.passed][["check", "status"]].to_numpy())


@pytest.mark.slow
def test_an_unchanged_policy_passes_and_a_worse_one_is_named(schedsim):
    before = FILE.read_text()
    assert stored()["trace"] == "../example.csv"
    assert schedsim("check", FILE).status == 0
    status, out, _ = schedsim("check", FILE, "limits.jobs_per_account=1", "out=o")
    old = stored()["metrics"]["wait_mean_s"]["value"]
    assert status == 1
    assert f"FAILED easy: wait_mean_s is worse: from {old:g} (" in out
    assert "beyond the tolerance of" in out
    assert "| wait_mean_s |" in Path("o/summary.md").read_text(encoding="utf-8")
    suites = ElementTree.parse("o/junit.xml").getroot()
    assert suites.find(".//testcase[@name='wait_mean_s']/failure") is not None
    assert (
        int(suites.get("failures")) == len(suites.findall(".//failure")) == out.count("FAILED easy")
    )
    assert FILE.read_text() == before


def test_only_the_worse_direction_fails_and_what_is_missing_fails():
    now = {name: line["value"] for name, line in stored()["metrics"].items()}
    edit(
        {
            "utilization": {"value": now["utilization"] + 0.1},
            "goodput": {"value": now["goodput"] - 0.1},
            "wait_mean_s": {"value": now["wait_mean_s"] / 1.2, "tolerance": "19%"},
            "wait_p90_s": {"value": now["wait_p90_s"] - 59, "tolerance": "1m"},
            "wait_p99_s": {"value": now["wait_p99_s"] * 2},
            "jobs_read": {"value": 13, "tolerance": 0, "worse": "lower"},
            "preemptions": {"value": float("nan")},
            "wait_mean_s[team=gone]": {"value": 1},
            "no_such": {"value": 1},
        },
        limits=["wait_max_s[team=*] <= 1w", "jobs[team=robotics] > 99", "jobs[team=gone] < 9"],
    )
    assert failures() == {
        **dict.fromkeys(["utilization", "wait_mean_s", "jobs_read"], "worse"),
        **dict.fromkeys(["preemptions", "wait_mean_s[team=gone]", "no_such"], "missing"),
        "jobs[team=robotics] > 99": "limit",
        "jobs[team=gone] < 9": "missing",
    }


def test_a_changed_trace_or_a_crash_fails(write):
    write("p.py", "def order(job, view): 1 / 0")
    assert failures(policy="p.py:order") == {"replay": "error"}
    trace = Path("site/example.csv")
    trace.write_text(trace.read_text() + "\n")
    assert failures() == {"trace": "trace"}


@pytest.mark.slow
def test_an_update_keeps_the_users_tolerances_and_limits_and_adds_scenarios(schedsim):
    before = stored()["metrics"]
    edit({"wait_p90_s": before["wait_p90_s"] | {"tolerance": "1h"}}, limits=["goodput > 1%"])
    assert schedsim("check", FILE, "cluster.nodes=2", "policy=easy,fifo", "update=true").status == 0
    after = stored()
    assert after["metrics"]["wait_p90_s"]["tolerance"] == "1h"
    assert after["metrics"]["wait_mean_s"]["tolerance"] > before["wait_mean_s"]["tolerance"]
    assert (after["limits"], after["overrides"]["cluster.nodes"]) == (["goodput > 1%"], 2)
    assert stored("fifo")["overrides"] == after["overrides"] | {"policy": "fifo"}


@pytest.mark.slow
def test_a_proposed_window_is_judged_on_the_recorded_jobs():
    lab, path = {"gpus": 32, "users": 12, "span": "4d"}, Path("lab.yaml")
    sim.check(
        path, lab, update=True, policy={"window": "6h"}, replicates=1, require="jobs_measured>0"
    )
    counts = [sim.check(path, policy={"window": w}).new.iloc[-1] for w in ("6h", "1d")]
    assert counts[0] == counts[1]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"metrics": {"jobs_read": {"value": 1}}}, "needs `worse: higher` or `worse: lower`"),
        ({"metrics": {"goodput": {"tolerence": 1}}}, r"line \d+: unknown key tolerence. Did you"),
        ({"metrics": {"goodput": {"tolerance": "1h"}}}, r"line \d+: goodput: .* not a number"),
        ({"limits": ["goodput"]}, r"line \d+: goodput is not a limit"),
        ({"overrides": {"polcy": "fifo"}}, "scenario easy: Unknown key polcy"),
    ],
)
def test_a_bad_baseline_is_an_error_and_never_a_pass(changes, words):
    edit(**changes)
    with pytest.raises(sim.InputError, match=words):
        sim.check(FILE)


@pytest.mark.slow
def test_a_closed_pipe_leaves_no_old_pass_and_an_error_says_that_it_is_old(schedsim, monkeypatch):
    def closed(*_):
        raise BrokenPipeError

    schedsim("check", "b.yaml", EXAMPLE, "policy=fifo", "replicates=1", "update=true", "out=o")
    assert "Passed" in Path("o/summary.md").read_text(encoding="utf-8")
    monkeypatch.setattr("sim.cli.terminal.show", closed)
    assert schedsim("check", "b.yaml", "require=wait_max_s<0", "out=o").status == 1
    assert "Passed" not in Path("o/summary.md").read_text(encoding="utf-8")
    before = {path: path.read_bytes() for path in Path("o").iterdir()}
    failed = schedsim("check", "b.yaml", "seed=x", "out=o")
    assert (failed.status, "those of an earlier check" in failed.err) == (2, True)
    assert {path: path.read_bytes() for path in Path("o").iterdir()} == before


@pytest.mark.parametrize("path", sorted(ROOT.glob("tests/released/baseline-*.yaml")))
def test_baselines_of_released_formats_open_whole(path):
    (stored,) = yaml.safe_load(path.read_text())["scenarios"].values()
    checks = sim.check(path).set_index("check")
    for name, metric in stored["metrics"].items():
        assert checks.old[name] == metric["value"]
    assert len(checks) > len(stored["metrics"])  # its limits too


def test_our_own_baseline_stays_tight():
    scenarios = read_baseline(ROOT / "reports/baseline.yaml")
    assert "fair_share_plus" in scenarios
    for name, scenario in scenarios.items():
        assert {"wait_mean_s", "goodput"} <= set(map(str, scenario.metrics)), name
        for measure, recorded in scenario.metrics.items():
            is_share = named(measure.metric).unit is Unit.SHARE
            most = 0.015 if is_share else 0.12 * recorded.value
            assert recorded.allowed(measure.metric, 1) <= most, (name, measure)
