"""On random inputs, work is conserved and every rule holds; and a range of one size is no range."""

import random

import numpy as np
import pandas as pd
import pytest

import sim
from sim.analysis import gpu_hours
from sim.analysis.audit import broken_rules
from sim.analysis.run_data import RunData
from sim.policies import Elastic, Policy, Resize, Start, Wake
from sim.testing import check_policy
from tests.direct import replay
from tests.random_sites import random_site
from tests.support import job

pytestmark = pytest.mark.filterwarnings("ignore::sim.ReplayWarning")


class Erratic(Policy):
    """Starts and resizes jobs at random, wherever the view says that it may."""

    starts_at_any_size = True

    def begin(self, view):
        self.rng = random.Random(0)

    def schedule(self, view):
        for waiting in view.queue:
            sized = view.at_size(waiting, self.rng.choice(list(view.sizes(waiting))))
            if placement := view.place(sized) or view.place(sized := waiting):
                yield Start(sized, placement, protect_s=self.rng.choice([0, 50]))
        for attempt in (own for own in view.running if self.rng.random() < 0.2):
            gpus = self.rng.choice(list(view.sizes(attempt.job)))
            if gpus != attempt.job.gpus and (placement := view.place_resized(attempt, gpus)):
                yield Resize(attempt, placement)
        if view.running:
            yield Wake(view.now - view.now % 200 + 200)


QUICK = {"cooldown": "2m", "interval": "1m"}
SHARE = {"window": "20m", **QUICK}
POLICIES = {
    "erratic": Erratic,
    "elastic": {"name": "elastic", "min_gain": 0.1, **QUICK},
    "fair_share": {"name": "fair_share", **SHARE},
    "reserve": {"name": "fair_share", "reserve": True, **SHARE},
    "plus": {"name": "fair_share_plus", "fast_lane": "10m", **SHARE},
    "strict": {"backfill": "deadline", "startup": "5s", "turn": "5m", **SHARE},
}


def random_jobs(seed):
    rng, submit, jobs = random.Random(seed), 0, []
    for number in range(50):
        submit += rng.choice([0, 0, 30, 200])
        gpus, team = rng.choice([1, 2, 3, 4, 8, 8, 12, 16]), rng.choice("xxy")
        more = {"user": team + rng.choice("uv"), "min_runtime": rng.choice([0, 0, 200])}
        jobs.append(job(f"j{number}", submit, rng.choice([0, 40, 900, 2500]), gpus, team, **more))
    return jobs


def assumed(seed):
    return {
        "checkpoint_interval": "100s",
        "checkpoint_save": f"{seed % 2 * 4}s",
        "restart_cost": "10s",
        "grace": f"{seed % 3 * 3}s",
        "elastic": {"share": 0.8, "keeps_work": seed % 4 != 2},
    }


def check(run):
    assert broken_rules(run) == []
    assert (run.jobs.state != "unfinished").all()
    attempts = run.attempts
    worked_s = (
        attempts.end - attempts.start - attempts.restart_s - attempts.save_s - attempts.lost_s
    )
    assert (abs(worked_s - attempts.work_s * attempts.slowdown) <= attempts.slowdown + 1).all()
    data = RunData(run)
    idle = gpu_hours.by_use(data)[["idle", "repairs"]].sum()
    assert gpu_hours.by_use(data).sum() - idle == pytest.approx(
        data.held.gpu_hours(data.span), abs=1e-5
    )
    assert np.all(data.demand.at(data.held.times) >= data.held.levels - 1e-9)
    return (attempts.outcome == "resized").sum()


def on_a_cluster(seed, policy):
    assume = assumed(seed) | {"recorded_on": ("same", "anywhere")[seed % 5 == 4]}
    assume["outages"] = {"failures_per_node_day": 3, "drains_per_node_day": 3, "repair": "5m"}
    assume |= [{}, {"closed_loop": True}, {"backlog": 1.5}, {}][seed % 4]
    cluster = {"name": ("pcie", "h100")[seed % 2], "uplink_contention": True}
    limits = {"gpus_per_user": 24} if seed % 3 else {}
    jobs = random_jobs(seed)
    return check(
        replay(jobs, POLICIES[policy], 4, 8, 2, assume, cluster=cluster, limits=limits).run
    )


def on_a_site(seed, policy, folder):
    jobs, keys = random_site(seed, folder)
    return check(sim.simulate(jobs, POLICIES[policy], warmup=0, assume=assumed(seed), **keys))


@pytest.mark.parametrize(("seed", "policy"), [(4, "erratic"), (0, "elastic"), (2, "fair_share")])
def test_every_rule_holds(seed, policy):
    assert on_a_cluster(seed, policy) > 0


@pytest.mark.slow
@pytest.mark.parametrize("policy", POLICIES)
def test_every_rule_holds_on_more_clusters_and_on_real_sites(policy, tmp_path):
    assert sum(on_a_cluster(seed, policy) for seed in range(6, 8)) > 0
    assert sum(on_a_site(seed, policy, tmp_path) for seed in (1, 2, 6)) > 0


@pytest.mark.slow
def test_the_policy_conforms():
    check_policy(Elastic())


@pytest.mark.parametrize("policy", ["elastic", "plus"])
def test_a_range_of_one_size_changes_nothing(policy):
    jobs = random_jobs(1)
    pinned = [own | {"min_gpus": own["gpus"], "max_gpus": own["gpus"]} for own in jobs]
    rigid = replay(jobs, POLICIES[policy], 4, assume=assumed(1) | {"elastic": {"share": 0}})
    same = replay(pinned, POLICIES[policy], 4, assume=assumed(1))
    for name in ("jobs", "attempts", "waits", "causes", "sizes"):
        pd.testing.assert_frame_equal(getattr(same, name), getattr(rigid, name))


def test_without_elastic_jobs_the_policy_is_first_fit_in_submit_order():
    jobs = random_jobs(2)
    own, plain = (replay(jobs, policy, 4) for policy in ("elastic", lambda job, view: 0))
    pd.testing.assert_frame_equal(own.attempts, plain.attempts)


@pytest.mark.parametrize("policy", ["fair_tree", {"name": "fair_share", "shrink": False}])
def test_elastic_jobs_change_nothing_for_a_policy_that_does_not_resize(policy):
    runs = [
        replay(random_jobs(3), policy, 4, assume={"elastic": {"share": share}}) for share in (0, 1)
    ]
    pd.testing.assert_frame_equal(runs[0].attempts, runs[1].attempts)
    assert runs[0].metrics == pytest.approx(runs[1].metrics, nan_ok=True)
