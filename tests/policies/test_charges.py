"""Budgets that weight GPU types, and charge classes of jobs at a factor."""

import random
from fractions import Fraction

import pytest

import sim
from sim.analysis.explain.history import History
from sim.policies import FairShare, Usage
from tests.direct import replay
from tests.policies.test_parts import an_attempt
from tests.support import HOUR, MIN, job, starts

TWO_TYPES = [
    {"nodes": 1, "type": "h100", "partitions": ["fast", "all"]},
    {"nodes": 1, "type": "a100", "partitions": ["slow", "all"]},
]
ONE_NODE = [{"nodes": 1, "gpus_per_node": 4, "types": {"h100": 2, "a100": 2}}]
WEIGHTS = {"H100": 3, "a100": 1}


@pytest.fixture
def fair(write):
    def fair(jobs, groups=TWO_TYPES, tree="a: 1\nb: 1", assume=None, **keys):
        site = {"cluster": {"node_groups": groups}, "accounts": write("tree.txt", tree)}
        return replay(jobs, {"window": "10h"} | keys, None, assume=assume, **site)

    return fair


@pytest.fixture
def ratios(monkeypatch):
    """The policy's own ratio of each account, before each start."""
    seen, start = [], FairShare._start

    def spy(self, *args):
        seen.append({name: self._tree.ratio(self._accounts[name]) for name in "ab"})
        return start(self, *args)

    monkeypatch.setattr(FairShare, "_start", spy)
    return seen


def assumed(run):
    return " ".join(note["text"] for note in run.info["assumptions"])


def probe(at=2 * HOUR):
    return job("probe", at, 1, 1, "b")


def test_an_attempt_is_charged_for_the_gpus_that_it_holds(fair, ratios):
    """The cluster weighs 32, so each budget is 160 hours. `any` lands on the A100s."""
    jobs = [job("fast", 0, HOUR, 8, "a", gpu_type="h100"), job("any", 1, HOUR, 8, "b")]
    fair([*jobs, probe()], gpu_weights=WEIGHTS)
    assert ratios[-1] == {"a": 24 / 160, "b": 8 / 160}


def test_weights_decide_who_goes_first(fair):
    jobs = [job("x", 0, HOUR, 4, "a", gpu_type="h100"), job("y", 0, HOUR, 8, "b", gpu_type="a100")]
    jobs += [job(name, 2 * HOUR, MIN, 8, name, gpu_type="h100") for name in "ab"]
    assert starts(fair(jobs))["a"] == starts(fair(jobs, gpu_weights=WEIGHTS))["b"] == 2 * HOUR


def test_on_a_node_of_two_types_a_job_is_charged_for_those_left(fair, ratios):
    jobs = [job("first", 0, HOUR, 1, "a"), job("second", 1, HOUR, 2, "b")]
    jobs += [job("again", 2 * HOUR, HOUR, 2, "a"), probe(4 * HOUR)]
    fair(jobs, ONE_NODE, gpu_weights=WEIGHTS)
    assert ratios[-1] == {"a": (3 + 6) / 40, "b": (3 + 1) / 40}


def test_a_share_takes_its_gpu_from_those_that_others_may_hold(fair, ratios):
    """Half of the first H100 is taken, so `pair` has the second and an A100."""
    jobs = [job("half", 0, HOUR, 0, "a", gpu_fraction=0.5, cpus=1), job("pair", 1, HOUR, 2, "b")]
    groups = [ONE_NODE[0] | {"cpus_per_node": 8, "shards_per_gpu": 2}]
    fair([*jobs, job("none", 2, HOUR, 0, "a", cpus=2), probe()], groups, gpu_weights=WEIGHTS)
    assert ratios[-1] == {"a": 1.5 / 40, "b": (3 + 1) / 40}


@pytest.mark.parametrize(("node", "budget"), [(0, 160 - 12), (1, 160 - 4)])
def test_an_outage_takes_its_weight_from_the_budgets(fair, ratios, write, node, budget):
    assume = {"maintenance": write("down.csv", f"node,start,duration\n{node},3700,3600\n")}
    jobs = [job("x", 0, HOUR, 1, "a", gpu_type="a100"), probe(3 * HOUR)]
    fair(jobs, assume=assume, gpu_weights=WEIGHTS)
    assert ratios[-1]["a"] == 1 / budget


@pytest.mark.parametrize(
    ("traits", "factor"),
    [
        ({}, 1),
        ({"qos": "DEBUG"}, 0),
        ({"partition": "slow"}, 0.5),
        ({"partition": "slow", "kind": "interactive", "qos": "high"}, 0.5 * 2 * 1.5),
        ({"partition": "fast,slow", "gpu_type": "a100"}, 0.5),
    ],
)
def test_the_factors_of_a_job_multiply(fair, ratios, traits, factor):
    charge = {"qos": {"Debug": 0, "high": 1.5}, "partition": {"slow": 0.5, "fast": 7}}
    charge["kind"] = {"interactive": 2}
    fair([job("x", 0, HOUR, 8, "a", **traits), probe()], charge=charge)
    assert ratios[-1]["a"] == pytest.approx(8 * factor / 80)


def test_an_account_at_just_its_budget_is_not_funded(fair):
    """Neither weight is exact as a float."""
    jobs = [job(f"x{n}", 0, 5 * HOUR, 1, "a") for n in range(16)]
    run = fair([*jobs, job("next", 5 * HOUR, 1, 1, "a")], gpu_weights={"h100": 0.7, "a100": 0.1})
    assert run.attempts.funded.tolist() == [True] * 16 + [False]


@pytest.mark.parametrize("kind", ["sliding", "decay", "tumbling"])
def test_a_finer_unit_leaves_usage_as_it_was(kind):
    plain, refined = (Usage("100s", kind, borrowed_charge=0.5) for _ in range(2))
    first, second = an_attempt(0, 0, 3, protect_s=40), an_attempt(1, 20, 1)._replace(funded=False)
    for usage in (plain, refined):
        usage.start(first, "a")
    assert refined.in_units(Fraction(1, 7)) * 7 == refined.unit
    for usage in (plain, refined):
        usage.start(second, "a")
        usage.stop(first, 30)
    for now in (30, 60, 110, 140):
        assert refined.of("a", now) == pytest.approx(plain.of("a", now))


@pytest.mark.parametrize(("fraction", "used"), [(1 / 3, 10), (0.15, 4.5), (0, 0)])
def test_a_job_without_whole_gpus_is_charged_its_part(fraction, used):
    usage, attempt = Usage("100s"), an_attempt(0, 0, 1)
    usage.start(attempt._replace(job=attempt.job._replace(gpus=0, gpu_fraction=fraction)), "a")
    assert usage.of("a", 30) == used


def test_names_that_match_nothing_are_reported(fair):
    jobs = [job("x", 0, HOUR, 1, "a", qos="debug")]
    run = fair(jobs, gpu_weights={"h100": 2}, charge={"qos": {"debug": 0, "debgu": 0}})
    assert "match no job that ran, and so did nothing: qos debgu." in assumed(run)
    assert "does not name weigh 1: a100." in assumed(run)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"gpu_weights": {"h10": 2}}, "policy.gpu_weights.h10: .* no such GPU type. .*h100"),
        ({"gpu_weights": {"h100": 2}, "groups": [{"nodes": 1}]}, "cluster.node_groups"),
        ({"gpu_weights": {"h100": 0, "a100": 0}}, "every GPU a weight of 0"),
        ({"gpu_weights": {"h100": -1}}, "policy.gpu_weights.h100=-1"),
        ({"charge": {"queue": {"x": 1}}}, "policy.charge.queue"),
        ({"charge": {"kind": {"notebook": 1}}}, "policy.charge.kind.notebook"),
        ({"charge": {"qos": 2}}, "policy.charge.qos=2"),
    ],
)
def test_bad_charges_are_named(fair, keys, words):
    with pytest.raises(sim.InputError, match=words):
        fair([probe()], **keys)


SSHARE = "Account|User|RawShares|RawUsage\nroot|||0\n a||1|3000000\n b||2|0\n"


@pytest.mark.parametrize("usage", ["sliding", "decay", "tumbling"])
@pytest.mark.parametrize("weights", [None, {"h100": 2.5, "a100": 0.3}])
def test_explain_gives_the_ratios_that_the_policy_used(fair, ratios, usage, weights):
    pick = random.Random(1).choice
    jobs = [
        job(f"j{n}", pick(range(40)) * 10 * MIN, pick(range(5, 120)) * MIN, pick([1, 2, 4, 12]))
        | {"account": pick("ab"), "qos": pick(["Debug", "high", "normal"])}
        | {"partition": pick(["all", "all", "fast,slow"]), "kind": pick(["batch", "interactive"])}
        for n in range(60)
    ]
    jobs += [job(f"s{n}", n * HOUR, HOUR, 0, "a", gpu_fraction=0.25, cpus=1) for n in range(6)]
    jobs += [job(f"c{n}", n * HOUR, HOUR, 0, "b", cpus=2) for n in range(6)]
    groups = [*TWO_TYPES, ONE_NODE[0] | {"partitions": ["all"]}]
    groups = [group | {"cpus_per_node": 64, "shards_per_gpu": 4} for group in groups]
    charge = {"qos": {"debug": 0, "high": 1.7}, "partition": {"slow": 0.5, "all": 1.1}}
    outages = {"failures_per_node_day": 4, "drains_per_node_day": 6, "repair": "20m"}
    keys = {"window": "3h", "max_protection": "40m", "usage": usage, "borrowed_charge": 0.5}
    keys |= {"gpu_weights": weights, "charge": charge | {"kind": {"interactive": 2}}}
    run = fair(jobs, groups, SSHARE, {"outages": outages, "min_runtime": "cap"}, **keys).run
    history = History(run)
    assert len(run.outages)
    assert set(run.attempts.funded) == {True, False}
    assert {"s0", "c0"} <= set(run.attempts.job_id)
    for attempt in history.attempts.itertuples():
        uses = history.budgets.at(attempt.granted, attempt.turn)
        explained = {name: uses[name].ratio for name in "ab"}
        assert explained == pytest.approx(ratios[attempt.turn], abs=1e-9)
    assert "0 for QOS debug" in history.budgets.rule()
