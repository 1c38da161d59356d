"""`explain` at one moment."""

import pytest

import sim
from tests.support import job, replay

JOBS = [job("first", 0, 600, 8, "a"), job("second", 60, 600, 8, "b"), job("late", 900, 60, 1, "b")]


@pytest.fixture(scope="module")
def run():
    return replay(JOBS)


def told(run, *args, **keys):
    return " ".join(sim.explain(run, *args, **keys).split())


@pytest.mark.parametrize(
    ("at", "words"),
    [
        ("30s", "had not been submitted"),
        ("6m", "had been waiting for 5 min. The cause then was capacity"),
        (720, "had been running on node 0 for 2 min"),
        ("21m", "had finished, 60 s earlier"),
    ],
)
def test_a_job(run, at, words):
    assert words in told(run, "second", at=at)


def test_nothing_later_is_told(run):
    longer = replay([JOBS[0] | {"duration": 9000}, JOBS[1]])
    assert "first" in told(run, "second", at="6m")
    assert told(run, "second", at="6m") == told(longer, "second", at="6m")


def test_an_account(run):
    assert "held 8 of 8 GPUs, in 1 job. It had 1 job waiting" in told(run, account="b", at="16m")


def test_the_command(schedsim):
    replay(JOBS, out="o", report=False)
    assert "had been waiting" in schedsim("explain", "o", "second", "at=6m").out
    assert "is not within" in schedsim("explain", "o", "at=9d", "second").err
