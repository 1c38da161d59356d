"""The engine's rules, on random traces under every policy. `replay` audits each run."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sim.config import presets
from tests.direct import replay
from tests.strategies import accounts_yaml, traces, weights
from tests.support import BASELINES, OTHER_POLICIES

POLICIES = [
    *OTHER_POLICIES,
    BASELINES,
    {"window": "30m", "usage": "decay", "max_protection": "unlimited", "protect": "all"},
    {"window": "30m", "reserve": True, "rebalance_surplus": True},
    {
        "window": "30m",
        "funding": "submitter",
        "backfill": "deadline",
        "startup": "9s",
        "turn": "5m",
    },
    {"name": "fair_share_plus", "window": "30m", "large_first": 4, "backfill": "preemptible"},
]
EVERYTHING = {
    "name": "default",
    "checkpoint_interval": "5m",
    "checkpoint_save": "40s",
    "restart_cost": "20s",
    "grace": "1m",
    "non_resumable": 0.2,
    "outages": {
        "failures_per_node_day": 4,
        "drains_per_node_day": 6,
        "repair": "10m",
        "patience": "10m",
        "evict_after": "30m",
    },
    "interactive": {"share": 0.3, "on_cpu": 0.2},
    "gaming": {"inflate": 0.5, "protect": 0.5, "split": 0.5, "split_length": "20m", "squat": 0.5},
}
OPTIONS = st.fixed_dictionaries(
    {
        "assume": st.sampled_from(
            ["default", "nothing", EVERYTHING | {"closed_loop": True}, EVERYTHING | {"backlog": 2}]
        ),
        "racks": st.sampled_from([None, 2]),
        "placement": st.sampled_from(
            [*presets.names("placement"), {"name": "pack", "max_wait": "20m"}]
        ),
        "limits": st.sampled_from([{}, {}, {"gpus_per_user": 9}, {"jobs_per_account": 2}]),
        "until": st.sampled_from([None, None, "4000s"]),
    }
)


@pytest.mark.slow
@pytest.mark.parametrize("policy", POLICIES, ids=str)
@settings(max_examples=20)
@given(rows=traces(shortest=0), tree=weights(), options=OPTIONS, drawn=st.sampled_from(BASELINES))
def test_every_rule_holds(write, policy, rows, tree, options, drawn):
    policy = drawn if policy is BASELINES else policy
    for number, row in enumerate(rows):
        row["eligible"] = row["submit"] + 250 * (number % 7 == 3)
        row["resumable"] = number % 5 > 0
        row["nodes"] = 3 if number % 6 == 1 else None
    run = replay(rows, policy, 6, 4, accounts=write("tree.yaml", accounts_yaml(tree)), **options)

    metrics = run.metrics
    states = ("finished", "unfinished", "abandoned", "rejected")
    assert metrics["jobs_read"] == len(rows)
    fates = sum(metrics[f"jobs_{state}"] for state in (*states, "skipped"))
    assert metrics["jobs_read"] + metrics["jobs_generated"] == fates
    assert options["until"] or not metrics["jobs_unfinished"]
    if len(run.attempts):
        assert 0 <= metrics["utilization"] <= 1
        parts = (
            "goodput",
            "restart_share",
            "lost_share",
            "placement_share",
            "hardware_share",
            "checkpoint_share",
            "idle_holding_share",
        )
        assert sum(metrics[part] for part in parts) == pytest.approx(metrics["utilization"])
    assert run.waits.eval("end - start").sum() == (run.jobs.wait - run.jobs.wait_held).sum()
    for limit, most in options["limits"].items():
        held = run.attempts.merge(run.jobs[["job_id", "gpus", "user", "account"]]).assign(jobs=1)
        unit, _, owner = limit.split("_")
        for time in held.start.unique():
            now = held[(held.start <= time) & (time < held.end)]
            assert (now.groupby(owner)[unit].sum() <= most).all()


@pytest.mark.slow
@settings(max_examples=25)
@given(rows=traces(), tree=weights(), window=st.sampled_from(["10m", "2h"]))
def test_without_protection_there_is_no_preemption_loop(write, rows, tree, window):
    accounts = write("tree.yaml", accounts_yaml(tree))
    run = replay(rows, {"window": window, "max_protection": 0}, 3, 4, accounts=accounts)
    assert (run.jobs.state == "finished").all()
    # A loop would evict every second or two; rebalancing does so at most every few minutes.
    assert run.metrics["preemptions"] < run.info["end_s"] / 30
