import pytest
from hypothesis import given, settings

import sim
from tests import reference
from tests.direct import replay
from tests.strategies import traces
from tests.support import attempts_of, causes, job, many, row, starts, victims, warned


class TestFifo:
    def test_nobody_passes_the_head(self):
        run = replay([job("a", 0, 100, 6), job("b", 1, 10, 8), job("c", 2, 10, 1)])
        assert starts(run) == {"a": 0, "b": 100, "c": 110}


class TestPriority:
    def test_a_job_that_does_not_fit_is_passed_over(self):
        jobs = [job("a", 0, 100, 6, priority=5), job("b", 1, 9, 8, priority=5), job("c", 2, 9, 1)]
        assert starts(replay(jobs, "priority")) == {"a": 0, "b": 100, "c": 2}

    def test_victims_are_the_lowest_and_then_the_youngest(self):
        jobs = [
            job("old", 0, 999, 2, priority=0),
            job("young", 1, 999, 2, priority=0),
            *many("middling", 2, 2, 999, 2, priority=1),
            job("top", 9, 9, 2, priority=2),
        ]
        assert victims(replay(jobs, "priority")) == ["young"]

    def test_a_victim_that_could_be_spared_is(self):
        jobs = [job("big", 0, 99, 5), *many("small", 3, 1, 99, 1), job("top", 9, 9, 5, priority=1)]
        assert victims(replay(jobs, "priority")) == ["big"]

    def test_nothing_is_preempted_unless_the_whole_plan_fits(self):
        jobs = [
            job("low", 0, 999, 4),
            job("peer", 0, 999, 4, priority=1),
            job("b", 9, 9, 8, priority=1),
        ]
        assert victims(replay(jobs, "priority")) == []

    def test_a_non_preemptible_job_is_protected_for_its_whole_run(self):
        jobs = [job("low", 0, 500, 8, preemptible=False), job("top", 100, 9, 8, priority=1)]
        run = replay(jobs, "priority")
        assert causes(run, "top") == {"protection": 400}
        assert attempts_of(run, "low").protected_until.item() == 500


def limited(job_id, submit, duration, gpus, limit=None):
    return job(job_id, submit, duration, gpus, time_limit=limit or duration)


class TestEasy:
    def test_a_long_small_job_does_not_delay_the_head(self):
        run = replay(
            [limited("a", 0, 100, 3), limited("b", 1, 10, 4), limited("c", 2, 1000, 1)],
            "easy",
            size=4,
        )
        assert starts(run) == {"a": 0, "b": 100, "c": 110}

    @pytest.mark.parametrize(("limit", "start"), [(98, 2), (99, 110)])
    def test_a_job_passes_if_its_limit_ends_by_the_shadow_time(self, limit, start):
        jobs = [limited("a", 0, 100, 3), limited("b", 1, 10, 4), limited("c", 2, 5, 1, limit)]
        assert starts(replay(jobs, "easy", size=4))["c"] == start

    def test_spare_gpus_count_every_job_that_ends_at_the_shadow_time_and_are_used_once(self):
        jobs = [*many("a", 2, 0, 100, 2), job("head", 1, 10, 4), *many("long", 2, 2, 999, 2)]
        assert starts(replay(jobs, "easy", size=7)) == {
            "a0": 0,
            "a1": 0,
            "head": 100,
            "long0": 2,
            "long1": 110,
        }

    def test_a_job_past_its_limit_is_expected_to_end_at_any_moment(self):
        jobs = [limited("a", 0, 100, 3, 10), limited("b", 20, 10, 4), limited("c", 21, 1, 1)]
        assert starts(replay(jobs, "easy", size=4))["c"] == 110

    def test_on_nodes_spare_gpus_in_number_are_not_enough(self):
        # At 100 twelve GPUs are free and the head needs eight, but only node 0 is whole.
        jobs = [job("a", 0, 100, 6), job("b", 0, 999, 4), job("c", 0, 100, 4), job("head", 1, 9, 8)]
        run = replay([*jobs, job("long", 2, 999, 2)], "easy", nodes=2)
        assert starts(run)["head"] == starts(run)["long"] == 100

    def test_on_nodes_a_long_job_goes_beside_the_reserved_node(self):
        jobs = [
            job("a", 0, 100, 6),
            job("b", 0, 999, 4),
            job("head", 1, 9, 8),
            job("long", 2, 999, 2),
        ]
        run = replay(jobs, "easy", nodes=2)
        assert attempts_of(run, "long").loc[0, ["start", "nodes"]].tolist() == [2, (1,)]
        assert starts(run)["head"] == 100

    def test_a_job_without_a_limit_is_never_short(self):
        jobs = [
            limited("a", 0, 100, 3, "unlimited"),
            job("b", 1, 9, 4),
            limited("c", 2, 999, 1, "unlimited"),
        ]
        assert starts(replay(jobs, "easy", size=4))["b"] == 100

    def test_a_later_job_does_not_use_up_the_heads_limit(self):
        jobs = [
            job("a", 0, 100, 8, user="x"),
            job("b", 0, 100, 4, user="y"),
            job("head", 1, 10, 8, user="u"),
            job("long", 2, 9999, 1, user="u"),
            job("other", 3, 9999, 1, user="v"),
        ]
        found = starts(replay(jobs, "easy", 2, limits={"gpus_per_user": 8}))
        assert (found["head"], found["other"]) == (100, 3)

    @pytest.mark.parametrize(("bound", "start"), [("2h", 1000), ("80s", 100)])
    def test_a_head_that_waits_for_one_rack_keeps_that_rack(self, bound, start):
        lengths = [1000, 10, 10, 50_000, 10, 50_000]
        jobs = [job(f"n{n}", 0, length, 8) for n, length in enumerate(lengths)]
        jobs += [job("head", 20, 100, 16), *many("long", 2, 30, 50_000, 8)]
        run = replay(jobs, "easy", 6, racks=2, placement={"name": "pack", "max_wait": bound})
        assert starts(run)["head"] == start

    def test_true_durations_as_limits_are_labelled(self):
        assert warned(replay([job("a", 0, 9, 1)], "easy"), "knows the future")
        assert not warned(replay([limited("a", 0, 9, 1)], "easy"), "knows the future")

    @settings(max_examples=25)
    @given(traces())
    def test_on_nodes_later_jobs_never_delay_the_head(self, rows):
        rows = sorted(
            (one | {"time_limit": one["duration"]} for one in rows), key=lambda one: one["submit"]
        )
        run = replay(rows, "easy", 3, 4)
        held = run.attempts.merge(run.jobs[["job_id"]].reset_index())
        for index, head in run.jobs.iterrows():
            since = max([head.submit, *run.jobs.start[:index]])
            before = held[(held["index"] < index) | (held.start < since)]
            if head.start > since:  # it was the head, so it starts as soon as earlier work allows
                free = [4, 4, 4]
                for one in before[before.end >= head.start].itertuples():
                    for node, gpus in zip(one.nodes, one.node_gpus, strict=True):
                        free[node] -= gpus
                assert reference.place(head.gpus, free, 4) is None


class TestPartition:
    @pytest.fixture
    def quotas(self, write):
        return write("q.yaml", "a: {quota: 16, children: {x: 1, y: 1}}\nb: {quota: 8}\nc: 1")

    def test_nothing_is_lent(self, quotas):
        run = replay(
            [*many("b", 2, 0, 100, 8, "b"), job("a", 0, 9, 8, "x")], "partition", 4, accounts=quotas
        )
        assert starts(run) == {"b0": 0, "b1": 100, "a": 0}
        assert causes(run, "b1") == {"policy": 100}
        assert run.attempts.nodes.tolist() == [(2,), (0,), (2,)]

    def test_children_share_one_queue(self, quotas):
        jobs = [job("x", 0, 100, 8, "x"), job("y", 1, 10, 16, "y"), job("x2", 2, 10, 1, "x")]
        assert starts(replay(jobs, "partition", 3, accounts=quotas)) == {
            "x": 0,
            "y": 100,
            "x2": 110,
        }

    def test_jobs_that_no_partition_can_hold_are_rejected(self, quotas):
        run = replay(
            [job("b", 0, 9, 16, "b"), job("c", 0, 9, 1, "c")], "partition", 3, accounts=quotas
        )
        assert warned(run, "larger than the partition of b (1), account c has no quota (1)")
        assert row(run, "b").state == row(run, "c").state == "rejected"

    def test_quotas_must_fit_the_cluster(self, quotas):
        with pytest.raises(sim.InputError, match=r"add up to 24 GPUs.*cluster.nodes=3"):
            replay([job("b", 0, 9, 1, "b")], "partition", 2, accounts=quotas)

    def test_a_childs_quota_is_carved_out_and_an_inferred_cluster_covers_all(self, write):
        accounts = write("q.yaml", "p: {quota: 24, children: {x: {quota: 16}, y: 1}}")
        run = replay(
            [job("x", 0, 9, 16, "x"), *many("y", 2, 0, 9, 1, "y")],
            "partition",
            None,
            accounts=accounts,
        )
        assert len(run.info["node_gpus"]) == 3
        assert run.attempts.nodes.tolist() == [(1, 2), (0,), (0,)]

    def test_quotas_must_be_whole_nodes(self, write):
        with pytest.raises(sim.InputError, match=r"quota of 13 for b. Did you mean 16"):
            replay(
                [job("b", 0, 9, 1, "b")], "partition", 2, accounts=write("q.yaml", "b: {quota: 13}")
            )

    def test_without_quotas_partitions_follow_weights_and_say_so(self, write):
        run = replay(
            [job("b", 0, 9, 1, "b")],
            "partition",
            10,
            accounts=write("w.yaml", "a: 70\nb: 29\nc: 1"),
        )
        assert any("Nodes: a 7, b 2, c 1" in note["text"] for note in run.info["assumptions"])
