"""`accounts.share`."""

import pytest

import sim
from tests.support import DAY, HOUR, ROOT, gpus_at, job, replay, warned

pytestmark = pytest.mark.filterwarnings("ignore::sim.ReplayWarning")

TREE = """\
lab: {weight: 3, children: {vision: 1, speech: 2}}
ops: {weight: 1, weight_changes: {1d: 3}}
"""


def shares_of(write, wanted, tree=TREE, since=0):
    accounts = {"file": write("a.yaml", tree), "share": wanted}
    table = replay([job("a", 0, 2 * DAY, 1, "ops")], accounts=accounts).accounts
    return table[table.since == since].set_index("account").share.to_dict()


@pytest.mark.parametrize(
    ("wanted", "vision", "speech", "ops"),
    [
        ({"ops": "40%"}, 0.2, 0.4, 0.4),
        ({"vision": 0.7}, 0.7, 0.2, 0.1),
        ({"lab": 0.3}, 0.1, 0.2, 0.7),
        ({"lab": 0.5, "lab/vision": 0.4}, 0.4, 0.1, 0.5),
        ({"vision": 0.1, "ops": 0.1}, 0.1, 0.8, 0.1),
        ({"lab": 0}, 0, 0, 1),
    ],
)
def test_the_rest_keep_their_proportions(write, wanted, vision, speech, ops):
    expected = {"lab": vision + speech, "lab/vision": vision, "lab/speech": speech, "ops": ops}
    assert shares_of(write, wanted) == pytest.approx(expected)


def test_the_share_holds_while_other_weights_change(write):
    later = shares_of(write, {"vision": 0.5}, since=DAY)
    assert (later["lab/vision"], later["lab/speech"]) == pytest.approx((0.5, 0.2))


def test_a_team_without_weight_can_be_given_some(write):
    assert shares_of(write, {"new": 0.2}, "ops: 1\nnew: 0") == {"ops": 0.8, "new": 0.2}


@pytest.mark.parametrize(
    ("wanted", "words"),
    [
        ({"ops": 20}, "like 0.2 or 20%"),
        ({"opz": 0.2}, "Did you mean ops"),
        ({"ops": 0.6, "vision": 0.6}, "more than 100%"),
        ({"lab": 0.2, "vision": 0.3}, "more than the 20.0% of lab"),
        ({"ops": 0.2, "lab": 0.2}, "no other account"),
    ],
)
def test_shares_that_cannot_hold_are_refused(write, wanted, words):
    with pytest.raises(sim.InputError, match=words):
        shares_of(write, wanted)


BUSY = [
    job(f"{team}{n}", 0, HOUR + 7 * n + len(user), 8, team, user=user)  # no two end together
    for team, user in (("a", "ann"), ("b", "bo"))
    for n in range(60)
]
PARENT = """\
Parent - 'root'
Account - 'a':Fairshare=parent
Account - 'b':Fairshare=1
Parent - 'a'
User - 'ann':Fairshare=1
Parent - 'b'
User - 'bo':Fairshare=1
"""


@pytest.mark.parametrize(
    ("policy", "tree"),
    [
        *((policy, "a: 1\nb: 1") for policy in ("fair_share", "fair_tree", "partition")),
        ("fair_tree", "Cluster - 'c'\n" + PARENT),
        ("partition", "a: {quota: 16}\nb: {quota: 16}"),
        ({"name": "kueue", "fair_sharing": True}, "a: 1\nb: 1"),
        ("kueue", "a: {quota: 16}\nb: {quota: 16}"),
    ],
)
def test_a_busy_team_gets_its_new_share(write, policy, tree):
    run = replay(BUSY, policy, 4, accounts={"file": write("a.txt", tree), "share": {"a": "75%"}})
    held = sum(gpus_at(run, hour * HOUR + 1800).get("a", 0) for hour in range(16))
    assert held / (16 * 32) == pytest.approx(0.75, abs=0.05)
    assert not warned(run, "changes no schedule")


@pytest.mark.parametrize(
    "policy", ["easy", "priority", {"name": "fair_tree", "priority_type": "basic"}]
)
def test_a_policy_that_ignores_shares_says_so(policy):
    run = replay(BUSY[58:62], policy, accounts={"share": {"a": 0.9}})
    assert warned(run, "accounts.share changes no schedule")


def test_on_a_site_it_is_listed_and_a_cap_below_it_is_named():
    run = sim.simulate(ROOT / "traces" / "example_site", accounts={"share": {"genes": "70%"}})
    notes = {note["key"]: note["text"] for note in run.info["assumptions"]}
    assert "bio/genes from 10.2% to 70.0%" in notes["accounts.share"]
    assert warned(run, "still caps bio at 8")
    assert run.info["against_record"] is None
