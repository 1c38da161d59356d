"""`validate infer=true`, on records that were simulated with known rules and on real ones."""

import functools
import json
import shutil

import pandas as pd
import pytest
import yaml

import sim
from sim.model.dates import read_hours
from tests.support import DAY, HOUR, ROOT, job, outside_data, replay

pytestmark = pytest.mark.filterwarnings("ignore::sim.ReplayWarning")
NODES = 5
OUTAGE = {"start": "20d", "end": "21d"}


@functools.cache
def lab():
    jobs = sim.load_trace({"gpus": 32, "users": 10, "span": "10w"}, seed=1)
    jobs = jobs[["job_id", "submit", "duration", "gpus", "user", "account"]]
    jobs.attrs = {}
    return jobs.assign(
        submit=jobs.submit - jobs.submit.min(), time_limit=(jobs.duration // HOUR + 1) * HOUR
    )


def record(policy="easy", nodes=NODES, days=28, **rules):
    jobs = lab()[lab().submit < days * DAY]
    run = replay(jobs, policy, nodes, **rules)
    return jobs.assign(start=jobs.job_id.map(run.jobs.set_index("job_id").start)).dropna()


def inferred(jobs, policy="easy", nodes=NODES, **keys):
    """The checks, and the value of each key that was found."""
    keys = {"infer": True, "replicates": 1, "cluster.nodes": nodes} | keys
    checks = sim.validate(jobs, policy, **keys).set_index("check")
    return checks, {rule["key"]: rule["value"] for rule in checks.attrs["inference"]["rules"]}


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["fifo", "easy"])
def test_a_record_without_rules_shows_none(policy):
    checks, rules = inferred(record(policy, days=70), policy)
    assert rules == {}
    assert checks.recorded.wait_mean_s > 60
    assert abs(checks.error.wait_mean_s) < 0.1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("limits.jobs_per_user", 3),
        ("limits.gpus_per_user", 16),
    ],
)
def test_a_known_rule_is_found_and_gives_back_the_waits(key, value):
    checks, rules = inferred(record(**{key: value}))
    assert rules == {key: value}
    assert abs(checks.error.wait_mean_s) < 0.1


@pytest.mark.slow
def test_start_hours_are_found_and_are_not_taken_for_outages():
    nights = "Mon-Fri 18-24, Sat-Sun"
    checks, rules = inferred(
        record(days=70, site={"start_hours": [{"over": "4h", "hours": nights}]})
    )
    (rule,) = rules.pop("site.start_hours")
    assert len(read_hours("", rule.pop("hours")) ^ read_hours("", nights)) <= 2
    assert (rule, rules) == ({"over": "4h"}, {})
    assert abs(checks.error.wait_mean_s) < 0.1


@pytest.mark.slow
def test_the_turnaround_is_found():
    assert inferred(record(assume={"turnaround": "40s"}))[1] == {"assume.turnaround": "40s"}


@pytest.mark.slow
def test_growth_is_found():
    sizes = {"0d": 24, "14d": 56}
    assert inferred(record(site={"capacity": sizes}, nodes=7), nodes=7)[1] == {
        "site.capacity": sizes
    }


@pytest.mark.slow
def test_a_cap_on_everyone_does_not_hide_a_smaller_cluster():
    rules = {"site.capacity": {"0d": 24, "14d": 56}, "limits.jobs_per_user": 4}
    found = inferred(record(nodes=7, **rules), nodes=7)[1]
    assert found["limits.jobs_per_user"] == 4
    assert next(iter(found["site.capacity"].values())) == 24


@pytest.mark.slow
def test_one_held_job_is_no_sign_of_a_smaller_cluster():
    jobs = lab().assign(start=lab().submit)
    jobs.loc[jobs.index[jobs.gpus == 1][300], "start"] += 6 * DAY
    assert "site.capacity" not in inferred(jobs, nodes=30)[1]


@pytest.mark.slow
def test_site_yaml_names_the_clusters_file_and_does_not_copy_its_nodes(schedsim, tmp_path):
    shutil.copytree(ROOT / "traces" / "example_site", "site")
    keys = ("infer=true", "replicates=1", "report=false", "cluster.nic_gbps=25", "out=found")
    assert schedsim("validate", "site", *keys).status == 0
    stated = yaml.safe_load((tmp_path / "found" / "site.yaml").read_text())
    of_cluster = {key: value for key, value in stated.items() if key.startswith("cluster.")}
    assert of_cluster == {"cluster.file": "../site/slurm.conf", "cluster.nic_gbps": 25}


@pytest.mark.slow
def test_site_yaml_keeps_the_zone_of_its_hours(tmp_path):
    zone = {"trace.timezone": "Asia/Tokyo"}
    inferred(pd.DataFrame([job("a", "2024-01-01", 9, 1, start="2024-01-01")]), out=tmp_path, **zone)
    assert yaml.safe_load((tmp_path / "site.yaml").read_text()).items() >= zone.items()


@pytest.mark.slow
def test_the_distance_from_the_record_leaves_out_holds_on_both_sides():
    checks = sim.validate(outside_data("slurm/sites/schedules/s1"), infer=True, replicates=1)
    *_, last = checks.attrs["inference"]["effects"].values()
    graded = checks.set_index("check").loc["wait_mean_s", ["recorded", "simulated"]]
    assert last["wait_mean_s"] == pytest.approx(graded.tolist())


@pytest.mark.slow
def test_a_cap_that_only_the_second_half_shows_is_not_learned():
    users = {user: {"jobs": {"0": "unlimited", "18d": 2}} for user in lab().user.unique()}
    assert not [key for key in inferred(record(limits={"users": users}))[1] if "limits" in key]


@pytest.fixture(scope="module")
def ruled():
    return record(site={"outages": [OUTAGE]}, limits={"jobs_per_user": 3})


def test_an_outage_and_a_cap_are_found_with_their_effects(ruled):
    checks, rules = inferred(ruled)
    (outage,) = rules.pop("site.outages")
    assert rules == {"limits.jobs_per_user": 3}
    assert outage["end"] == OUTAGE["end"]
    assert outage["start"].startswith(("19d", "20d"))
    effects = {k: own["wait_mean_s"] for k, own in checks.attrs["inference"]["effects"].items()}
    assert list(effects) == ["nothing", "outages", "caps"]
    assert effects["nothing"][1] < 0.8 * effects["nothing"][0]
    assert effects["caps"][1] == pytest.approx(effects["caps"][0], rel=0.1)


def test_what_the_user_states_wins(ruled):
    stated = {"limits.jobs_per_user": 5, "site.outages": [{"start": "1d", "end": "25h"}]}
    checks, rules = inferred(ruled, **stated)
    assert not set(rules) & set(stated)
    assert checks.attrs["inference"]["stated"] == {"outages": "site.outages"}


@pytest.mark.slow
def test_site_yaml_replays_the_site_under_any_policy_and_edits_to_it_are_kept(
    ruled, schedsim, tmp_path
):
    ruled.to_csv(tmp_path / "jobs.csv", index=False)
    keys = ("policy=easy", f"cluster.nodes={NODES}", "infer=true", "replicates=1", "out=found")
    printed = schedsim("validate", "jobs.csv", *keys)
    site = tmp_path / "found" / "site.yaml"
    page = (tmp_path / "found" / "report.html").read_text(encoding="utf-8")
    for text in (printed.out, site.read_text().replace("#", ""), page):
        assert "users peak at exactly 3 running jobs" in " ".join(text.split())
    assert "read from the whole record" in page
    assert yaml.safe_load(site.read_text())["limits.jobs_per_user"] == 3
    assert schedsim("report", "found").status == 0
    assert (tmp_path / "found" / "report.html").read_text(encoding="utf-8") == page

    keys_again = ("scenario=found/site.yaml", "assume=nothing", "policy=easy,fair_share")
    assert schedsim("compare", "jobs.csv", *keys_again, "replicates=1", "out=both").status == 0
    first = "These jobs really waited"
    assert first in (tmp_path / "both" / "report.html").read_text(encoding="utf-8")
    against = {
        info["policy"]: info["against_record"]["wait_mean_s"]
        for path in (tmp_path / "both").rglob("run.json")
        for info in [json.loads(path.read_text())]
    }
    assert against["easy"][1] == pytest.approx(against["easy"][0], rel=0.1)
    assert against["fair_share"][1] != against["easy"][1]

    site.write_text(edited := site.read_text().replace("user: 3", "user: 4"))
    assert "site.yaml" in schedsim("validate", "jobs.csv", *keys).err
    assert site.read_text() == edited


def test_only_validate_infers():
    with pytest.raises(sim.InputError, match="infer"):
        sim.compare(lab(), ["fifo", "easy"], infer=True)


@pytest.mark.parametrize("count", [1, 2, 30])
def test_a_few_jobs_show_no_rule(count):
    jobs = pd.DataFrame({"submit": range(0, count * DAY, DAY), "duration": 60, "gpus": 1})
    assert inferred(jobs.assign(job_id=jobs.index, start=jobs.submit))[1] == {}


def pool(gpus):
    return {"cluster": {"nodes": 1, "gpus_per_node": gpus}}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "keys", "mean", "p90"),
    [
        ("histories/theta_2023.csv.gz", pool(4392), 0.2, 0.2),
        ("traces/KTH-SP2-filtered.swf.gz", {}, 0.3, 0.2),
        ("histories/lonestar6_a100.csv.gz", pool(80), 0.3, 0.45),
    ],
    ids=["Theta", "KTH", "Lonestar6"],
)
def test_real_records_are_reproduced_on_their_second_halves(name, keys, mean, p90):
    checks = sim.validate(outside_data(name), "easy", infer=True, replicates=1, **keys)
    errors = checks.set_index("check").error
    assert abs(errors.wait_mean_s) <= mean
    assert abs(errors.wait_p90_s) <= p90
