"""Explanations go by the rules that a policy recorded, and never by its name."""

import json

import pytest

import sim
from sim.policies import FairShare
from tests.support import HOUR, job, replay

JOBS = [job("hog", 0, 9 * HOUR, 8, "a"), job("late", 5 * HOUR, HOUR, 8, "b")]
KEYS = {"window": "6h", "max_protection": "1h"}
PLUG_IN = "from sim.policies import FairShare\n\n\nclass Mine(FairShare):\n    pass\n"


def told(run, job_id):
    """On one line, and without the footnote that names the policy."""
    return " ".join(sim.explain(run, job_id).split()).partition("This is one replay")[0]


def test_a_subclass_of_fair_share_keeps_its_budget_explanation(write, tmp_path):
    policy = {"name": f"{write('mine.py', PLUG_IN)}:Mine", **KEYS}
    halves = write("accounts.yaml", "a: 1\nb: 1")
    replay(JOBS, policy, accounts=halves, out=tmp_path / "out", report=False)
    text = told(tmp_path / "out", "hog")
    assert "b was at 0% of its budget, and a at 167%" in text  # 5 hours of a budget of 3
    assert text == told(replay(JOBS, {"name": "fair_share", **KEYS}, accounts=halves), "hog")


def test_a_subclass_with_its_own_rule_of_preemption_is_not_credited_with_its_parents():
    class Ruthless(FairShare):
        def may_preempt(self, *args):
            return super().may_preempt(*args)

    text = told(replay(JOBS, Ruthless(**KEYS)), "hog")
    assert "It was funded: its account was at 0% of its budget" in text
    assert "preempted by job late (8 GPUs, b)." in text
    assert "may preempt" not in text


# Every folder that lacks the rules was replayed under this rule for borrowers.
BY_BRANCH = {"name": "fair_share", "borrowers": "by_branch"}


@pytest.mark.parametrize(
    "policy",
    [
        *("fifo", "easy", "priority", "partition", "fair_tree", "kueue"),
        BY_BRANCH,
        BY_BRANCH | {"usage": "decay", "borrowed_charge": 0.5, "preempt": False},
        BY_BRANCH | {"window": "6h", "margin": 2, "rebalance_surplus": True},
    ],
    ids=str,
)
def test_a_folder_without_the_rules_gets_those_that_its_policy_records(tmp_path, policy):
    run = replay(JOBS, policy, nodes=2, out=tmp_path, report=False)
    info = json.loads((tmp_path / "run.json").read_text(encoding="utf-8"))
    del info["policy_rules"]
    (tmp_path / "run.json").write_text(json.dumps(info), encoding="utf-8")
    assert sim.load_run(tmp_path).info["policy_rules"] == run.info["policy_rules"]
