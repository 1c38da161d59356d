"""Explanations, against small cases whose story is evident and against the policy's own books."""

import math
from collections import Counter
from datetime import timedelta

import numpy as np
import pytest

import sim
from sim.analysis.explain.history import History
from sim.analysis.explain.text import percent
from sim.analysis.explain.wait import spells_of
from sim.policies import FairShare
from tests.support import DAY, EXAMPLE, HOUR, MIN, ROOT, causes, code_blocks, job, many, replay

TEAMS = "a: {weight: 1, quota: 8}\nb: {weight: 1, quota: 8}"
TREE = """
a: {weight: 2, children: {x: 1, y: {weight: 2, weight_changes: {3h: 5}}}}
b: {weight: 1}
c: {weight: 0}
"""
SHARES = """\
Account|User|RawShares|NormShares|RawUsage|EffectvUsage|FairShare
root|||0.000000|9000000|1.000000|
 a||2|0.5|8000000|0.9|
  x||1|0.5|8000000|0.9|
  y||1|0.5|0|0.0|
 b||1|0.3|1000000|0.1|
 c||1|0.2|0|0.0|
"""
OUTAGES = {"failures_per_node_day": 2, "drains_per_node_day": 3, "repair": "30m"}
SAVING = {
    "checkpoint_interval": "20m",
    "restart_cost": "1m",
    "checkpoint_save": "1m",
    "grace": "2m",
}


def told(run, *name, **account):
    """On one line, whatever the wrapping."""
    return " ".join(sim.explain(run, *name, **account).split())


def crowd(count=50):
    """Jobs that overload two nodes, with many arriving together."""
    rng = np.random.default_rng(1)
    return [
        job(
            f"j{n}",
            int(rng.integers(40)) * 15 * MIN,
            int(rng.integers(5, 120)) * MIN,
            int(rng.choice([1, 2, 4, 8, 16], p=[0.3, 0.25, 0.2, 0.2, 0.05])),
            str(rng.choice(["a/x", "a/y", "b", "c"])),
            user=f"u{rng.integers(3)}",
            priority=int(rng.integers(3)),
        )
        for n in range(count)
    ]


# Budgets.


@pytest.mark.parametrize("usage", ["sliding", "decay", "tumbling"])
@pytest.mark.parametrize(
    ("keys", "assume", "accounts"),
    [
        ({"borrowed_charge": 0.25, "protect": "all"}, {}, SHARES),
        ({"max_protection": "unlimited"}, {"outages": OUTAGES}, TREE),
        ({"reserve": True}, SAVING, TREE),
    ],
    ids=["discount and starting usage", "unlimited and outages", "reserve and grace"],
)
def test_the_use_of_a_budget_is_what_the_policy_computed(
    write, monkeypatch, usage, keys, assume, accounts
):
    seen, start = [], FairShare._start

    def spy(self, job, *rest):
        seen.append({up.name: self._tree.ratio(up) for up in self._tree.leaf(job).path[:-1]})
        return start(self, job, *rest)

    monkeypatch.setattr(FairShare, "_start", spy)
    policy = {"window": "3h", "max_protection": "40m", "usage": usage} | keys
    assume = {"min_runtime": "cap"} | assume
    run = replay(crowd(), policy, nodes=2, assume=assume, accounts=write("accounts", accounts))
    history = History(run)
    assert set(run.attempts.funded) == {True, False}
    for attempt in history.attempts.itertuples():
        uses = history.budgets.at(attempt.granted, attempt.turn)
        assert {path: uses[path].ratio for path in seen[attempt.turn]} == pytest.approx(
            seen[attempt.turn], abs=1e-9
        )
        if attempt.job_id not in set(run.reservations.job_id):
            assert attempt.funded == (uses[attempt.account].ratio < 1)


def test_jobs_that_start_together_see_each_others_protection(write):
    """Each promises 4 GPUs for 6 hours, which is half of the account's 48 GPU-hours."""
    jobs = many("j", 3, 0, DAY, 4, "a", min_runtime=6 * HOUR)
    policy = FairShare(window=timedelta(hours=6))
    run = replay(jobs, policy, nodes=2, accounts=write("a.yaml", TEAMS))
    assert "It was funded: its account was at 0% of its budget" in told(run, "j0")
    assert "It was funded: its account was at 50% of its budget" in told(run, "j1")
    assert "It borrowed: its account was at 100% of its budget" in told(run, "j2")


def test_a_figure_that_would_contradict_the_policy_is_withheld(write):
    """The job of no length has gone, with its protection, by the instant's second pass."""
    jobs = [job("blink", 0, 0, 8, "a", min_runtime=HOUR), job("next", 0, HOUR, 8, "a")]
    text = told(replay(jobs, {"window": "1h"}, accounts=write("a.yaml", TEAMS)), "next")
    assert "It was funded. The tables do not give its account's exact use" in text


@pytest.mark.parametrize(
    ("share", "text"),
    [
        (0, "0%"),
        (1e-5, "<0.1%"),
        (0.997, "99.7%"),
        (0.99999, ">99.9%"),
        (1, "100%"),
        (12, "1,200%"),
    ],
)
def test_rounding_never_crosses_the_budget(share, text):
    assert percent(share) == text


# Stories.


@pytest.fixture
def takeover(write):
    jobs = [
        job("hog", 0, 10 * HOUR, 8, "a", user="ann", min_runtime=2 * HOUR + 10 * MIN),
        job("late", HOUR, HOUR, 8, "b", user="bob", min_runtime=0),
    ]
    assume = {"checkpoint_interval": "30m", "restart_cost": "2m"}
    return replay(jobs, {"window": "10h"}, assume=assume, accounts=write("a.yaml", TEAMS))


def test_a_wait_names_its_cause_and_who_was_protected_until_when(takeover):
    text = told(takeover, "late")
    assert "0d 01:00:00 Waited 1.2 h (protection)" in text
    assert "of 8 GPUs, 8 held (8 protected) and none free" in text
    assert "Account b had used 0% of its budget: 0 of 40 GPU-hours" in text
    assert "hog a 8 0d 02:10:00 0d 02:10:00, preempted" in text
    assert "It preempted job hog (a), which lost 1.3 GPU-hours of work" in text


def test_a_victim_learns_who_preempted_it_why_and_what_was_lost(takeover):
    text = told(takeover, "hog")
    assert "preempted once, which cost 10 min of lost work and 2 min of restarts (1.6 GPU" in text
    assert "preempted by job late (8 GPUs, b): b was at 0% of its budget, and a at 43%" in text
    assert "It kept 2 h of work, and lost 10 min (1.3 GPU-hours)" in text


def test_an_account_is_explained(takeover):
    text = told(takeover, "a")
    assert "share of 50% of the cluster, or 4 of 8 GPUs" in text
    assert "They held 82 GPU-hours, 91% of what all jobs held" in text
    assert "preempted once, and lost 1.3 GPU-hours of work. The preemptors: b (1)" in text
    assert "The victims: a (1)" in told(takeover, account="b")


def test_an_account_includes_those_below_it_and_may_be_named_by_its_end(write):
    jobs = [job("1", 0, HOUR, 2, "a/x"), job("2", 0, HOUR, 4, "a/y"), job("3", 0, HOUR, 1, "b")]
    run = replay(jobs, "fair_share", accounts=write("a.yaml", TREE))
    assert "It submitted 2 jobs" in told(run, "a")
    assert "a/y 1 4 0 s a/x 1 2 0 s" in told(run, "a")
    assert "Account a/y has a share of 44%" in told(run, "y")
    assert "That becomes 56% at 0d 03:00:00" in told(run, "y")
    assert "It submitted no jobs" in told(run, "c")


@pytest.mark.parametrize("policy", ["fifo", "easy", "priority", "partition", "fair_tree", "kueue"])
def test_other_policies_have_no_budgets_to_speak_of(write, policy):
    jobs = [*many("j", 3, 0, HOUR, 8, "a"), job("k", 0, HOUR, 8, "b")]
    run = replay(jobs, policy, nodes=2, accounts=write("a.yaml", TEAMS))
    text = " ".join(told(run, name) for name in ("j0", "j1", "j2", "k", "a"))
    assert "budget" not in text.lower()
    assert "funded" not in text
    assert ("and has a quota of 8" in text) == (policy in ("partition", "kueue"))


def test_priority_gives_the_priorities():
    jobs = [job("low", 0, DAY, 8, priority=0), job("high", MIN, HOUR, 8, priority=2)]
    assert "whose priority is 2 against its 0" in told(replay(jobs, "priority"), "low")


def test_a_job_behind_a_blocked_one_is_told_which():
    run = replay([job("on", 0, HOUR, 4), job("big", 1, HOUR, 8), job("small", 2, HOUR, 1)])
    assert "policy 60 min, then capacity 1 h" in told(run, "small")
    assert "One older job was waiting: job big (8 GPUs, default)" in told(run, "small")


def test_a_limit_that_binds_is_named():
    limits = {"gpus_per_user": 4, "jobs_per_user": 5}
    run = replay(many("j", 2, 0, HOUR, 3, user="ann"), limits=limits)
    assert "would have broken limits.gpus_per_user=4." in told(run, "j1")


def test_fragmentation_counts_the_stranded_gpus():
    run = replay([*many("j", 2, 0, HOUR, 5), job("wide", 1, HOUR, 4)], nodes=2)
    assert "6 GPUs were free or reclaimable, but gave no placement for 4" in told(run, "wide")


def test_placement_algorithm_and_step_time():
    jobs = [job("j", 0, HOUR, 32, model="llama3_8b"), job("unnamed", 2 * HOUR, HOUR, 32)]
    run = replay(jobs, nodes=4, racks=2, assume="default")
    attempt, text = run.attempts.iloc[0], told(run, "j")
    assert "step" not in told(run, "unnamed")  # whose model is only assumed
    assert "on nodes 0-3, with 8 GPUs on each, across 2 racks" in text
    assert (
        f"take {attempt.step_time_s:.2f} s, with gradients exchanged by {attempt.algorithm}" in text
    )
    slow = replay([job("j", 0, HOUR, 8)], cluster={"name": "pcie"}, assume={"recorded_on": "h100"})
    longer = f"{slow.attempts.slowdown[0] - 1:,.0%} longer than where its duration was recorded"
    assert f"Its model is assumed from its size. If so, it takes {longer}" in told(slow, "j")


def test_every_fate_reads_sensibly():
    jobs = [
        job("quick", 0, MIN, 1),
        job("huge", 0, MIN, 64),
        job("long", 2 * MIN, DAY, 8),
        job("stuck", 3 * MIN, MIN, 8),
        job("future", 2 * HOUR, MIN, 1),
    ]
    run = replay(jobs, until="1h")
    assert "It never waited" in told(run, "quick")
    assert "could never start: too large for the cluster or its nodes" in told(run, "huge")
    assert "unfinished when the replay ended, with 58 min of its work done" in told(run, "long")
    assert "had not started when the replay ended 57 min later" in told(run, "stuck")
    assert "Waited 57 min (capacity), until the replay ended" in told(run, "stuck")
    assert "ended at 0d 01:00:00, before it was submitted" in told(run, "future")


def test_a_job_that_is_not_yet_eligible_is_held():
    text = told(replay([job("j", 0, MIN, 1, eligible=HOUR)]), "j")
    assert "Waited 1 h (held). The trace makes it eligible only at 0d 01:00:00" in text


def test_two_hundred_attempts_are_summarised():
    rivals = [job(f"r{n}", (n + 1) * 10 * MIN, MIN, 8, "b", priority=1) for n in range(200)]
    run = replay([job("j", 0, DAY, 8, "a", priority=0, resumable=False), *rivals], "priority")
    text = told(run, "j")
    assert "abandoned with 0 s of its work done, after 200 attempts in a row" in text
    assert "preempted 200 times" in text
    assert "came from b (200)" in text
    assert text.count(" Ran ") == 5
    assert "195 more attempts" in text


def test_hundreds_of_changes_of_cause_are_summarised():
    """No node has room for it, and every other minute the two together do."""
    blips = [job(f"b{n}", (2 * n + 1) * MIN, MIN, 1) for n in range(100)]
    jobs = [*many("on", 2, 0, 200 * MIN, 5), job("j", 1, MIN, 6), *blips]
    text = told(replay(jobs, "priority", nodes=2, exact_causes=True), "j")
    assert "The cause changed 199 times" in text
    assert len(text) < 2000


def test_drains_and_failures(write):
    plan = write("m.csv", "node,start,duration\n0,600,3600\n")
    jobs = [job("j", 0, DAY, 8, min_runtime=HOUR)]
    text = told(replay(jobs, "fair_share", assume={"maintenance": str(plan)}), "j")
    assert "At 0d 01:00:00 it had to leave node 0, which closed for maintenance at 0d 00:10" in text
    assert "Waited 1 h (outage)" in text
    assert "8 offline and none free. Draining or under repair: node 0" in text
    forced = {"maintenance": str(plan), "outages": {"patience": "1m", "evict_after": "5m"}}
    assert "removed, though protected" in told(replay(jobs, "fair_share", assume=forced), "j")
    run = replay(jobs, assume={"outages": {"failures_per_node_day": 3, "repair": "1m"}})
    first = History(run).when(run.outages.start[0])
    assert f"At {first} it was killed by the failure of node 0" in told(run, "j")


def test_a_reservation_is_told_to_its_holder_and_to_those_it_binds(write):
    jobs = [
        job("on", 0, DAY, 4, "a", min_runtime=2 * HOUR),
        job("big", MIN, HOUR, 8, "b", min_runtime=0),
        job("filler", HOUR, DAY, 4, "a", min_runtime=8 * HOUR),
    ]
    run = replay(jobs, {"reserve": True}, accounts=write("a.yaml", TEAMS))
    assert "At 0d 00:01:00 it reserved node 0 for 0d 02:00:00" in told(run, "big")
    assert "until 0d 02:00:00, when job big had reserved its place" in told(run, "filler")
    assert "whose reservation had come due" in told(run, "filler")


def test_split_jobs_and_squatters():
    jobs = [
        job("long", 0, 20 * HOUR, 4, user="ann"),
        job("shell", HOUR, HOUR, 1, user="ann", kind="interactive"),
    ]
    run = replay(jobs, "fair_share", assume={"gaming": {"split": 1, "squat": 1}})
    assert "part 1 of 3" in told(run, "long")
    assert "part 3 of 3: its user split job long" in told(run, "long#3")
    assert "inside job squat:ann" in told(run, "shell")
    assert "holds GPUs for 1 job of theirs" in told(run, "squat:ann")


@pytest.mark.parametrize("policy", ["fair_share", "fair_tree", "kueue"])
def test_with_everything_on_each_job_is_explained_and_its_spells_add_up(write, policy):
    keys = {
        "fair_share": {"window": "3h", "max_protection": "40m", "reserve": True},
        "kueue": {"reclaim_within_cohort": "Any"},
    }
    assume = {"name": "default", "outages": OUTAGES, "interactive": {"share": 0.3}} | SAVING
    assume["gaming"] = {"inflate": 0.3, "split": 0.4, "split_length": "1h", "squat": 0.3}
    run = replay(
        crowd(10),
        {"name": policy} | keys.get(policy, {}),
        nodes=2,
        assume=assume,
        accounts=write("a.yaml", TREE),
        until="9h",
    )
    history = History(run)
    for row in run.jobs[run.jobs.submit <= history.end].itertuples():
        text = sim.explain(run, row.job_id)
        assert not {"nan", "<NA>", "None", "inf"} & set(text.replace(".", " ").split())
        assert max(map(len, text.splitlines())) <= 100
        attempts, seconds = history.attempts_of(row.job_id), Counter()
        ends = [*attempts.start, history.end if row.state == "unfinished" else -math.inf]
        for start, end in zip([row.submit, *attempts.end], ends, strict=True):
            for spell in spells_of(history, row, start, end):
                seconds[spell.cause] += spell.seconds
        assert seconds == causes(run, row.job_id)


# Names, and the command.

ODD = ["007", "7", "9_3", "30_[2-9%2]", "a=b", "[red]", "job=x", "-h", ":smile:", "ü 数"]


@pytest.mark.slow
def test_any_id_works_and_stays_text(schedsim, tmp_path):
    jobs = [job(name, n, HOUR, 8, "[bold]") for n, name in enumerate(ODD)]
    run = replay(
        [*jobs, job("esc\x1b[2J", 20, HOUR, 8, "[bold]")], out=tmp_path / "o", report=False
    )
    for name in ODD:
        printed = schedsim("explain", "o", f"job={name}" if name in ("job=x", "-h") else name)
        assert printed.out.startswith(f"Job {name} (account [bold],")
        assert printed.out == sim.explain(run, name) + "\n"
    for name in ("esc\x1b[2J", "[bold]", "esc\x1b[2"):
        printed = schedsim("explain", "o", name)
        assert "\x1b" not in printed.out + printed.err
        assert "esc\\x1b[2J" in printed.out + printed.err


def test_a_job_wins_a_clash_of_names_and_a_key_settles_it(schedsim, tmp_path):
    replay([job("a", 0, HOUR, 1, "a")], out=tmp_path / "o", report=False)
    assert schedsim("explain", "o", "a").out.startswith("Job a ")
    assert "account=a" in schedsim("explain", "o", "a").out
    assert schedsim("explain", "o", "account=a").out.startswith("Account a ")


def test_an_unknown_id_suggests_near_ones():
    jobs = [job(name, 0, 0, 64, "a") for name in [*map(str, range(1000, 5000)), "007", "train-1"]]
    run = replay([job("on", 0, 1, 1, "a"), *jobs])
    hints = {"7": "mean 007", "trian-1": "mean train-1", "4321x": "mean 4321,", "?": "accounts are"}
    for name, hint in hints.items():
        with pytest.raises(sim.InputError, match=hint):
            sim.explain(run, name)


@pytest.mark.slow
def test_bad_requests_are_refused(schedsim, write):
    schedsim("compare", EXAMPLE, "policy=fifo,easy", "replicates=1", "report=false", "out=c")
    refused = schedsim("explain", "c", "eval-1")
    assert refused.status == 2
    assert "c/runs/fifo/0, c/runs/easy/0" in refused.err
    assert "submitted at 2026-03-02 10:30:00" in schedsim("explain", "c/runs/easy/0", "eval-1").out
    assert "two arguments" in schedsim("explain", "c").err
    assert "nowhere: no such folder" in schedsim("explain", "nowhere", "1").err
    assert "no run.json" in schedsim("explain", ".", "1").err
    assert "no account 'eval-1'" in schedsim("explain", "c/runs/easy/0", "account=eval-1").err
    run = replay([job("1", 0, 1, 1, "a/x"), job("2", 0, 1, 1, "b/x")])
    with pytest.raises(sim.InputError, match="Several accounts end in x: a/x, b/x"):
        sim.explain(run, "x")
    with pytest.raises(sim.InputError, match="either"):
        sim.explain(run)
    with pytest.raises(sim.InputError, match="not a DataFrame"):
        sim.explain(run.jobs, 1)


def test_a_folder_without_the_newer_columns_is_explained():
    folder = ROOT / "tests/released/folders/format-1/runs/fair_share/0"
    assert "It was funded" in told(folder, sim.load_run(folder).jobs.job_id[0])


def test_the_documented_explanation_is_what_the_command_prints(schedsim, tmp_path):
    (tmp_path / "traces").symlink_to(ROOT / "traces")
    run, job_command, *others = (
        code_blocks("docs/reference/explain.md", "sh")[0].replace("\\\n", "").splitlines()
    )
    assert schedsim(*run.split()[1:], "report=false").status == 0
    printed = schedsim(*job_command.split()[1:]).out
    assert printed.startswith(code_blocks("docs/reference/explain.md", "text")[0])
    assert [schedsim(*line.split()[1:]).status for line in others] == [0]


def test_gpus_that_are_not_installed_are_neither_offline_nor_shared_out():
    jobs = [job("first", 0, HOUR, 8, "a"), job("second", 1, HOUR, 8, "b")]
    run = replay(jobs, "fifo", 4, site={"capacity": {"0": 8, "1d": 32}})
    assert "of 8 GPUs, 8 held (none protected) and none free." in told(run, "second")
    assert "or 4 of 8 GPUs at first." in told(run, account="a")
    assert "held 8 of 8 GPUs" in told(run, account="a", at="10m")
