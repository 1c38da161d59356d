"""`trace.demand` and `trace.demand_by`."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import sim
from sim.api.keywords import read_keywords
from sim.api.traces import trace_keys
from sim.scenario.build import build
from sim.scenario.workloads import load_workload
from tests.support import DAY, HOUR, ROOT, job, plain_keys, replay, row

pytestmark = pytest.mark.filterwarnings("ignore::sim.ReplayWarning")

TEAMS = ("lab/vision", "lab/speech", "ops")
LENGTHS = np.random.default_rng(0).integers(600, 4 * HOUR, 600)
JOBS = [job(f"j{n}", n * 1500, int(LENGTHS[n]), 1 + n % 4, TEAMS[n % 3]) for n in range(600)]


def scenario(jobs=JOBS, shaken=0, seed=0, **trace):
    given = {"file": pd.DataFrame(jobs)} if jobs else {"name": "lab_32", "span": "1w"}
    keywords = read_keywords(*trace_keys(given | trace), {"seed": seed})
    config = keywords.cells({})[0].config
    return build(keywords.workload or load_workload(config.trace, seed), config, DAY, shaken)


def gpu_time(jobs):
    return (jobs.gpus * jobs.duration).groupby(jobs.account).sum()


def arrivals(jobs):
    return set(zip(jobs.job_id, jobs.submit, jobs.measured, strict=True))


def test_a_higher_demand_has_every_job_of_a_lower_one_and_nothing_else_changes():
    factors = (0.5, 0.9, 1, 1.3, 2, 2.5)
    built = [scenario(demand=factor) for factor in factors]
    usual = built[2]
    for lower, higher in pairwise(built):
        assert arrivals(lower.jobs) < arrivals(higher.jobs)
    for factor, own in zip(factors, built, strict=True):
        assert list(gpu_time(own.jobs) / gpu_time(usual.jobs)) == pytest.approx(
            [factor] * 3, abs=0.03
        )
        assert own.jobs.job_id.is_unique
        assert own.jobs.submit.between(0, usual.jobs.submit.max()).all()
        assert (own.cluster, own.warmup_s) == (usual.cluster, DAY)
        assert own.accounts.shares() == usual.accounts.shares()
        assert len(own.jobs) == len(JOBS) + own.notes.generated - sum(own.notes.skipped.values())


def test_the_added_work_is_spread_like_the_traces():
    jobs = scenario(demand=3).jobs
    per_day = jobs.groupby(jobs.submit // (2 * DAY)).size().iloc[:-1]
    assert list(per_day) == pytest.approx([3 * 2 * DAY / 1500] * 5, rel=0.1)


def test_the_choice_follows_the_seed_and_the_replicate():
    ids = [
        set(scenario(JOBS, *own, demand=0.5).jobs.job_id) for own in [(0, 0)] * 2 + [(1, 0), (0, 1)]
    ]
    assert ids[0] == ids[1]
    assert ids[0] not in ids[2:]


def test_the_nearest_account_counts_on_top_of_the_demand_for_all():
    jobs = scenario(demand=2, demand_by={"lab": 1.5, "speech": 0}).jobs
    assert jobs.account.value_counts().to_dict() == {"lab/vision": 600, "ops": 400}


def test_a_generated_workload_is_the_same_one_with_more():
    usual, more = (scenario(None, demand=factor).jobs for factor in (1, 2))
    assert arrivals(usual) < arrivals(more)
    assert len(more) == 2 * len(usual)


CHAINS = [
    own
    for n in range(10)
    for own in (
        job(f"{n}_0", n * DAY, HOUR, 1, array=f"{n}%1"),
        job(f"{n}_1", n * DAY, HOUR, 1, array=f"{n}%1"),
        job(f"then{n}", n * DAY + 60, HOUR, 1, after=f"afterok:{n}"),
    )
]


@pytest.mark.parametrize("demand", [0.5, 2.5])
def test_arrays_and_dependencies_go_together(demand):
    run = replay({"file": pd.DataFrame(CHAINS), "demand": demand}, nodes=4)
    lasts = [name for name in run.jobs.job_id if name.startswith("then")]
    assert len(run.jobs) == 3 * len(lasts) == pytest.approx(30 * demand, abs=3)
    for name in lasts:
        first = row(run, f"{name[4]}_0{name[5:]}")
        assert (first.wait, row(run, name).start) == (0, first.start + 2 * HOUR)


def test_a_copy_never_takes_the_id_of_a_job():
    jobs = scenario([job("a", 0, 1, 1), job("a~2", 9, 1, 1)], demand=2).jobs
    assert set(jobs.job_id) == {"a", "a~2", "a~~2", "a~2~~2"}


@pytest.mark.parametrize(
    ("trace", "keys", "words"),
    [
        ({"demand_by": {"visoin": 2}}, {}, "Did you mean lab/vision"),
        ({"demand_by": 2}, {}, "must name a team"),
        ({"demand": 0}, {}, "leaves no job"),
        ({"demand": 2}, {"assume": {"backlog": 2}}, "both set the demand"),
    ],
)
def test_what_cannot_be_done_is_refused(trace, keys, words):
    with pytest.raises(sim.InputError, match=words):
        sim.simulate({"file": pd.DataFrame(JOBS)} | trace, **plain_keys(**keys))


def test_a_backlog_of_sweeps_names_its_own_keys():
    with pytest.raises(sim.InputError, match=r"trace\.appetites"):
        sim.simulate({"name": "ai2", "demand": 2})


@pytest.mark.slow
def test_a_comparison_says_that_its_jobs_differ_and_advises_nothing(schedsim):
    keys = ("trace.demand_by.bio/genes=1,2", "policy=easy", "replicates=1", "report=false")
    status, out, err = schedsim("compare", ROOT / "traces" / "example_site", *keys)
    assert (status, out.split()[0]) == (0, "From")
    assert "not of the same jobs" in err
    assert "The cells differ in demand" in err
