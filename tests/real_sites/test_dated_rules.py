"""Capacity, outages, caps and start hours that go by the date, under every policy."""

import pytest

import sim
from tests.support import DAY, HOUR, code_blocks, job, many, replay, row, starts, warned

any_policy = pytest.mark.parametrize(
    "policy", ["fifo", "easy", "priority", "fair_share", "fair_share_plus", "fair_tree", "kueue"]
)
NIGHTS = [{"over": "4h", "hours": "Mon-Fri 18-24, Sat-Sun"}]


def assert_starts(run, **expected):
    """Slurm's timers and Kueue's cycles may add a moment."""
    slack = {"fair_tree": 60, "kueue": 1}.get(run.info["policy"], 0)
    late = {name: start - expected[name] for name, start in starts(run).items()}
    assert all(0 <= own <= slack for own in late.values()), late


@any_policy
def test_jobs_use_only_the_gpus_installed_so_far(policy):
    jobs = [job("a", 0, DAY, 4), job("b", 1, DAY, 4)]
    run = replay(jobs, policy, site={"capacity": {"0": 4, "2h": 8}})
    assert_starts(run, a=0, b=2 * HOUR)


@pytest.mark.parametrize("policy", ["fifo", "easy", "fair_tree", "kueue"])
def test_a_job_runs_on_when_its_gpus_are_removed(policy):
    jobs = [job("a", 0, 2 * HOUR, 6), job("b", HOUR, 10, 2)]
    run = replay(jobs, policy, site={"capacity": {"0": 8, "30m": 4}})
    assert_starts(run, a=0, b=2 * HOUR)


@any_policy
def test_a_job_too_wide_for_now_waits_and_blocks_nobody(policy):
    jobs = [job("wide", 0, 10, 8), job("small", 1, 10, 2)]
    run = replay(jobs, policy, site={"capacity": {"0": 4, "1d": 8}})
    assert_starts(run, wide=DAY, small=1)


@any_policy
def test_a_job_too_wide_for_good_does_not_stall_the_replay(policy):
    jobs = [job("small", 0, 10, 2), job("wide", 2 * HOUR, 10, 8), job("last", 3 * HOUR, 10, 2)]
    run = replay(jobs, policy, site={"capacity": {"0": 8, "1h": 4}})
    assert (run.jobs.state == "finished").tolist() == [True, False, True]


@any_policy
@pytest.mark.parametrize(("gpus", "nodes", "installed"), [(4, 4, 16), (12, 2, 12)])
def test_enough_gpus_on_the_wrong_nodes_are_too_few(policy, gpus, nodes, installed):
    jobs = [job("spread", 0, 10, gpus, nodes=nodes), job("small", 1, 10, 2)]
    later = replay(jobs, policy, 4, site={"capacity": {"0": installed, "1d": 32}})
    assert_starts(later, spread=DAY, small=1)
    never = replay(jobs, policy, 4, site={"capacity": installed})
    assert never.jobs.state.tolist() == ["rejected", "finished"]
    assert warned(never, "needs more nodes, or other ones")


def test_a_job_blocks_nobody_until_its_type_of_gpu_is_installed():
    cluster = {"node_groups": [{"nodes": 1, "gpu": "a100"}, {"nodes": 1, "gpu": "h100"}]}
    jobs = [job("new", 0, 10, 1, gpu_type="h100"), job("any", 1, 10, 1)]
    run = replay(jobs, "fifo", 2, cluster=cluster, site={"capacity": {"0": 8, "1d": 16}})
    assert_starts(run, new=DAY, any=1)


def test_utilization_is_of_the_gpus_installed():
    jobs = [job("a", 0, 2 * HOUR, 4), job("last", 2 * HOUR, 1, 1)]
    run = replay(jobs, site={"capacity": {"0": 4, "1h": 8}})
    assert run.metrics["utilization"] == pytest.approx(8 / 12)


@any_policy
def test_nothing_starts_in_an_outage_or_would_run_into_it(policy):
    jobs = [
        job("short", 0, 60, 1, time_limit=HOUR),
        job("long", 1, 60, 1, time_limit=3 * HOUR),
        job("during", 3 * HOUR, 60, 1, time_limit=60),
    ]
    run = replay(jobs, policy, site={"outages": [{"start": "2h", "end": "5h"}]})
    assert_starts(run, short=0, long=5 * HOUR, during=5 * HOUR)


@any_policy
def test_an_accounts_cap_changes_on_its_date(policy):
    jobs = [*many("a", 2, 0, DAY, 2, "lab/x"), job("other", 1, 10, 2, "b")]
    run = replay(jobs, policy, limits={"accounts": {"lab": {"gpus": {"0": 2, "3h": 4}}}})
    assert_starts(run, a0=0, a1=3 * HOUR, other=1)


def test_a_users_own_cap_replaces_the_general_one():
    jobs = many("a", 3, 0, 100, 1, user="ann") + many("b", 2, 0, 100, 1, user="bo")
    run = replay(jobs, limits={"jobs_per_user": 1, "users": {"ann": {"jobs": 2}}})
    assert_starts(run, a0=0, a1=0, a2=100, b0=0, b1=100)


@any_policy
def test_long_jobs_start_only_in_their_hours(policy):
    jobs = [job("long", 0, 60, 1, time_limit=5 * HOUR), job("short", 1, 60, 1, time_limit=4 * HOUR)]
    run = replay(jobs, policy, site={"start_hours": NIGHTS})
    assert_starts(run, long=18 * HOUR, short=1)


def test_dates_and_hours_are_in_the_traces_zone_across_a_change_of_the_clocks():
    jobs = [
        job("saturday", "2024-03-30 12:00", 60, 1, time_limit=DAY),
        job("monday", "2024-04-01 12:00", 60, 1, time_limit=DAY),
    ]
    outages = [{"start": "2024-03-30 11:00", "end": "2024-03-30 13:00"}]
    site = {"start_hours": NIGHTS, "outages": outages}
    run = replay(jobs, site=site, **{"trace.timezone": "Europe/Berlin"})
    assert run.jobs.wait.tolist() == [HOUR, 6 * HOUR]


def test_explain_names_the_start_hours():
    run = replay([job("long", 0, 60, 1, time_limit=5 * HOUR)], site={"start_hours": NIGHTS})
    assert row(run, "long").wait == 18 * HOUR
    assert "Mon-Fri 18-24, Sat-Sun" in " ".join(str(sim.explain(run, "long")).split())


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"site": {"capacity": 9}}, "Raise cluster.nodes"),
        ({"limits": {"users": {"nobody": {"jobs": 1}}}}, "not here: user nobody"),
    ],
)
def test_a_rule_that_cannot_act_is_reported(keys, words):
    assert warned(replay([job("a", 0, 1, 1)], **keys), words)


@pytest.mark.parametrize(
    ("site", "words"),
    [
        ({"capacity": {"soon": 4}}, "soon is neither a date"),
        ({"capacity": {"2024-01-01": 4}}, "the trace has none"),
        ({"capacity": {"24h": 4, "1d": 2}}, "one moment twice"),
        ({"outages": [{"start": "1h"}]}, "has no end"),
        ({"outages": [{"start": "2h", "end": "1h"}]}, "must end after it begins"),
        ({"start_hours": [{"hours": "Mon 22-6"}]}, "is not like Mon-Fri 16-24"),
        ({"start_hours": [*NIGHTS, {"over": "8h", "hours": "Sat"}]}, "none may overlap"),
    ],
)
def test_a_bad_rule_is_refused_by_name(site, words):
    with pytest.raises(sim.InputError, match=f"site.{next(iter(site))}.*{words}"):
        replay([job("a", 0, 1, 1)], site=site)


def test_the_documented_keys_work_as_a_scenario(write):
    (text,) = (
        own for own in code_blocks("docs/reference/sites.md", "yaml") if "site.capacity" in own
    )
    jobs = [
        *many("v", 2, "2024-02-28 12:00", 7 * DAY, 64, "vision", user="ann", time_limit=HOUR),
        job("shut", "2024-02-06 09:00", 60, 1, "other", time_limit=HOUR),
    ]
    run = replay(jobs, "easy", 64, scenario=write("site.yaml", text))
    assert run.jobs.wait.tolist() == [11 * HOUR, 0, 36 * HOUR]


@pytest.mark.parametrize("policy", ["easy", "fair_share"])
def test_fewer_gpus_installed_are_a_smaller_cluster_and_no_outage(policy):
    jobs = [job(f"j{n}", 900 * n, 1000 * (n % 11 + 1), 1 << n % 4, "ab"[n % 2]) for n in range(200)]
    dated, small = replay(jobs, policy, 4, site={"capacity": 24}), replay(jobs, policy, 3)
    assert small.metrics["fragmentation"] > 0
    assert dated.metrics == pytest.approx(small.metrics, nan_ok=True)


def test_a_commands_dates_replace_a_scenarios(write):
    scenario = write("site.yaml", "site.capacity: {0: 8, 1h: 2}")
    run = replay([job("a", 0, 1, 1)], scenario=scenario, site={"capacity": {"0": 4, "2h": 6}})
    assert run.capacity.gpus.tolist() == [4, 6]
