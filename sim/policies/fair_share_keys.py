"""The keys of `fair_share`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from sim.model import keys
from sim.model.keys import Duration
from sim.model.schema import (
    DURATION,
    DURATION_OR_UNLIMITED,
    FLAG,
    PERIOD,
    SHARE,
    Kind,
    by_name,
    one_of,
    policy_key,
    real,
    whole,
)
from sim.model.units import human_time
from sim.model.workload import KINDS
from sim.policies.base import Policy
from sim.policies.parts.usage import METERS

_FACTOR = real(0, 10**6)


def _factors(key: str, value: object) -> dict[str, dict[str, float]]:
    """Read `policy.charge`. As in Slurm, the name of a QOS has no case."""
    factors = {}
    for field, named in keys.section(key, value, ("qos", "partition", "kind")).items():
        read = by_name(_FACTOR, KINDS if field == "kind" else None).read(f"{key}.{field}", named)
        factors[field] = {name.lower() if field == "qos" else name: read[name] for name in read}
    return factors


@dataclass(kw_only=True, eq=False)
class FairShareKeys(Policy):
    """The keys of `fair_share`. docs/reference/fair-share.md has the rules that they set."""

    window: Duration = policy_key("7d", PERIOD, "How far back usage counts.")
    max_protection: Duration = policy_key(
        "8h", DURATION_OR_UNLIMITED, "The longest that a job is safe from preemption."
    )
    margin: float = policy_key(1.1, real(1), "A victim's ratio must exceed this times the job's.")
    usage: str = policy_key("sliding", one_of(*METERS), "How old usage leaves the window.")
    protect: str = policy_key("funded", one_of("funded", "all"), "Which attempts are protected.")
    borrowed_charge: float = policy_key(1, SHARE, "How much unfunded time counts as usage.")
    gpu_weights: Mapping[str, float] | None = policy_key(
        None, by_name(_FACTOR).or_null({}), "What a GPU of each type costs, like {h100:2,a100:1}."
    )
    charge: Mapping[str, Mapping[str, float]] | None = policy_key(
        None,
        Kind(_factors, "by qos, partition or kind", is_open=True).or_null({}),
        "Factors on what jobs are charged, like {qos:{debug:0},kind:{interactive:2}}.",
    )
    preempt: bool = policy_key(True, FLAG, "false only orders the queue.")
    rebalance_surplus: bool = policy_key(False, FLAG, "Over-budget jobs may preempt too.")
    reserve: bool = policy_key(False, FLAG, "A blocked job reserves the nodes that clear soonest.")
    borrowers: str = policy_key(
        "preemptible",
        one_of("preemptible", "by_branch"),
        "by_branch: work over budget is safe while its parent account is the further behind.",
    )

    shrink: bool = policy_key(
        True, FLAG, "An elastic victim shrinks, if it can, and does not leave."
    )
    cooldown: Duration = policy_key("30m", PERIOD, "How long it stays small before it grows back.")

    # The variants that the clients of Ai2's Beaker show.
    funding: str = policy_key(
        "automatic",
        one_of("automatic", "submitter"),
        "submitter: a job with a minimum runtime of 0 is unfunded, goes last and gives way.",
    )
    over_cap: str = policy_key(
        "clip", one_of("clip", "refuse"), "For a minimum runtime above the longest protection."
    )
    backfill: str = policy_key(
        "any",
        one_of("any", "preemptible", "deadline"),
        "Which jobs may pass one that is blocked: the unprotected, or those exposed in time.",
    )
    startup: Duration = policy_key("0s", DURATION, "How long a job still waits once it has GPUs.")
    turn: Duration | None = policy_key(None, PERIOD, "After this, a job yields to its user's next.")

    # The rules that `fair_share_plus` turns on.
    holding: float = policy_key(0, SHARE, "The part of the ratio that is the GPUs held now.")
    large_first: int | None = policy_key(None, whole(1), "Jobs of more GPUs than this go first.")
    fast_lane: Duration | None = policy_key(
        None, PERIOD, "New jobs of up to a node and this time limit go next, and may preempt."
    )
    small_first: bool = policy_key(False, FLAG, "Jobs of less than a node go before the rest.")
    defragment: bool = policy_key(False, FLAG, "Large jobs may move small ones out of their way.")
    backoff: Duration | None = policy_key(
        None, PERIOD, "Protection after a second interruption, doubled with each further one."
    )
    victims: str = policy_key(
        "by_ratio", one_of("by_ratio", "least_loss"), "Which of those outranked are evicted first."
    )
    max_loss: Duration | None = policy_key(
        None, DURATION, "The unsaved work that a job's victims may lose, for each of its GPUs."
    )
    max_loss_growth: Duration = policy_key("1m", PERIOD, "What each hour of waiting adds to that.")
    eviction_cost: Duration = policy_key(
        "0s", DURATION, "Each earlier interruption of a victim counts as this much unsaved work."
    )


def in_words(typed: Mapping[str, Any]) -> Iterator[str]:
    """For `explain`: a sentence on each rule that is on, among those that are off by default."""
    if typed["funding"] == "submitter":
        yield "A job with a minimum runtime of 0 is unfunded, and any other may preempt it."
    if typed["backfill"] != "any":
        also = ", or if its protection ends in time" * (typed["backfill"] == "deadline")
        yield f"A job may pass one that is blocked only if it is unprotected{also}."
    if turn_s := typed["turn"]:
        yield f"After {human_time(turn_s)}, a job gives way to its own user's waiting ones."
    if holding := typed["holding"]:
        yield (
            f"Order, funding and preemption go {holding:.0%} by the GPUs that an account holds, "
            "and for the rest by the use shown here."
        )
    if most := typed["large_first"]:
        yield f"Jobs of over {most:,} GPUs go first."
    if lane_s := typed["fast_lane"]:
        yield (
            f"A new job of up to a node, with a time limit of up to {human_time(lane_s)}, may "
            "preempt jobs of up to a node whose limit is above that."
        )
    if typed["small_first"]:
        yield "Jobs of less than a node go before the rest, whatever their budgets."
    if typed["defragment"]:
        yield "A job that only fragmentation blocks may move jobs of less than a node."
    if typed["backoff"]:
        yield "A job that has been interrupted twice is protected, even if it borrows."
    if typed["max_loss"] is not None:
        yield "A job waits until its victims have little unsaved work."
