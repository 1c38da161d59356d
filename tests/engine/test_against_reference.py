"""The indexed policies and the per-class causes, against a plain second implementation."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests import reference
from tests.direct import replay
from tests.strategies import accounts_yaml, traces, weights
from tests.support import causes

NODES, SIZE, UNTIL = 3, 4, 20_000


def assert_same(rows, policy, plain, checkpoint_s=0, **more):
    assume = {"checkpoint_interval": f"{checkpoint_s}s", "abandon_after": 100_000}
    run = replay(
        rows, policy, NODES, SIZE, assume=assume, until=f"{UNTIL}s", exact_causes=True, **more
    )
    plain.run(UNTIL)
    ours = {
        (a.job_id, a.start, a.end, a.nodes, a.node_gpus, a.funded)
        for a in run.attempts.itertuples()
    }
    theirs = {
        (s.job.job_id, s.start, s.end or UNTIL, tuple(s.nodes), tuple(s.nodes.values()), s.funded)
        for s in plain.history
    }
    assert ours == theirs
    for job in plain.jobs:
        assert causes(run, job.job_id) == +job.waits, job.job_id


@pytest.mark.slow
@settings(max_examples=15)
@given(traces())
def test_fifo(rows):
    assert_same(rows, "fifo", reference.Simulator(rows, NODES, SIZE))


@pytest.mark.slow
@settings(max_examples=30)
@given(traces(), st.sampled_from([0, 400]))
def test_priority(rows, checkpoint_s):
    assert_same(rows, "priority", reference.Priority(rows, NODES, SIZE, checkpoint_s), checkpoint_s)


@pytest.mark.slow
@settings(max_examples=60)
@given(
    rows=traces(),
    tree=weights(),
    window_s=st.sampled_from([900, 3600, 86_400]),
    max_protection_s=st.sampled_from([0, 700, 3600]),
    checkpoint_s=st.sampled_from([0, 400]),
    variant=st.sampled_from(
        [
            {},
            {},
            {"usage": "tumbling"},
            {"protect": "all"},
            {"borrowed_charge": 0.25},
            {"rebalance_surplus": True},
            {"borrowers": "by_branch"},
        ]
    ),
)
def test_fair_share(write, rows, tree, window_s, max_protection_s, checkpoint_s, variant):
    plain = reference.FairShare(
        rows,
        NODES,
        SIZE,
        checkpoint_s,
        weights=tree,
        window_s=window_s,
        max_protection_s=max_protection_s,
        **variant,
    )
    policy = {"window": f"{window_s}s", "max_protection": f"{max_protection_s}s", **variant}
    assert_same(rows, policy, plain, checkpoint_s, accounts=write("tree.yaml", accounts_yaml(tree)))
