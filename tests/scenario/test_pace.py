import pytest

from sim.network.step import step_time
from sim.scenario import pace
from tests.support import attempts_of, job, many, outside_data, replay, row, warned

ON_A100 = {"recorded_on": "a100"}


def test_attempts_record_the_share_of_a_step_that_is_communication():
    jobs = [job("one", 0, 60, 1), job("many", 0, 60, 16)]
    shares = replay(
        jobs, nodes=3, assume="default", cluster={"name": "pcie"}
    ).attempts.communication
    assert shares[0] == pytest.approx(0)
    assert 0.05 < shares[1] < 1
    assert replay(jobs, nodes=3).attempts.communication.isna().all()


def test_on_the_reference_placement_a_job_runs_as_recorded():
    jobs = [job("one", 0, 1000, 1), job("many", 0, 1000, 40), job("fixed", 0, 1000, 4, nodes=2)]
    run = replay(jobs, nodes=8, racks=8, assume="default", cluster={"name": "pcie"})
    assert run.jobs.end.tolist() == [1000] * 3
    assert (run.attempts.step_time_s > 0).all()


def test_on_pcie_only_jobs_that_communicate_run_longer():
    jobs = [job(str(gpus), 0, 10_000, gpus) for gpus in (1, 8, 32)]
    run = replay(jobs, nodes=6, assume=ON_A100, cluster={"name": "pcie"})
    one, eight, many = run.jobs.end
    assert 10_000 == one < eight < many
    assert many == round(10_000 * attempts_of(run, "32").slowdown[0])


def test_a_faster_gpu_shortens_every_job():
    assert row(replay([job("a", 0, 10_000, 1)], assume=ON_A100), "a").end < 5000


def test_spanning_more_racks_than_needed_slows_a_job_and_shows_in_goodput():
    jobs = [job("pair", 0, 10_000, 32)]
    packed, spread = (
        replay(jobs, nodes=8, racks=4, assume="default", placement=rule)
        for rule in ("best_fit", "spread")
    )
    assert row(packed, "pair").end == 10_000 < row(spread, "pair").end
    assert packed.metrics["placement_share"] == 0 < spread.metrics["placement_share"]


def test_only_the_remaining_work_is_scaled():
    jobs = [job("low", 0, 10_000, 8, priority=0), job("high", 3000, 1, 1, priority=1)]
    run = replay(jobs, "priority", assume=ON_A100, cluster={"name": "pcie"})
    first, second = attempts_of(run, "low").itertuples()
    assert first.work_s == int(3000 / first.slowdown) < 3000
    assert second.end - second.start == round((10_000 - first.work_s) * second.slowdown)


def test_assuming_nothing_keeps_durations_on_any_hardware():
    run = replay(
        [job("a", 0, 500, 16)], nodes=4, racks=2, placement="spread", cluster={"name": "pcie"}
    )
    assert (row(run, "a").end, run.attempts.slowdown[0]) == (500, 1)


def test_jobs_that_share_uplinks_slow_each_other_only_if_asked_and_while_they_run():
    jobs = [job("first", 0, 1000, 32), job("second", 1, 9, 32), job("later", 5000, 9, 32)]

    def slowdowns(on):
        cluster = {"uplink_contention": on, "oversubscription": 4}
        return replay(
            jobs, nodes=8, racks=4, assume="default", placement="spread", cluster=cluster
        ).attempts.slowdown

    (alone,) = set(slowdowns(False))
    first, second, later = slowdowns(True)
    assert alone == first == later < second


def test_a_degraded_link_slows_the_jobs_that_cross_it():
    jobs = [job("clear", 0, 1000, 32), job("hurt", 0, 1000, 32), job("alone", 0, 1000, 8)]
    cluster = {"degraded_links": {5: 0.1, 8: 0.1}}
    clear, hurt, alone = replay(jobs, nodes=9, assume="default", cluster=cluster).jobs.end
    assert clear == alone == 1000 < 1200 < hurt


def test_within_an_nvlink_domain_a_degraded_network_link_is_not_used():
    cluster = {"name": "gb200", "degraded_links": {1: 0.01}}
    assert (
        replay([job("a", 0, 99, 16)], nodes=4, size=4, assume="default", cluster=cluster).jobs.end[
            0
        ]
        == 99
    )


def test_step_times_are_worked_out_once_for_each_shape(monkeypatch):
    calls = []
    monkeypatch.setattr(pace, "step_time", lambda *args: calls.append(args) or step_time(*args))
    run = replay(many("j", 50, 0, 9, 16), nodes=8, racks=4, assume="default")
    assert run.attempts.nodes.nunique() == 4
    assert len(calls) == 2  # that shape, and its reference


def test_a_named_model_is_cut_to_the_jobs_gpus_and_one_that_cannot_fit_is_pointed_out():
    jobs = [job(str(gpus), 0, 9, gpus, model="Llama3-70B") for gpus in (4, 24, 64)]
    run = replay(jobs, nodes=12, assume="default")
    assert attempts_of(run, "64").step_time_s[0] == pytest.approx(
        14.72, rel=0.05
    )  # NVIDIA's figure
    assert warned(run, "The model of 1 job would not fit in the memory of its GPUs (llama3_70b)")


def test_a_traces_model_names_its_profile():
    jobs = [
        job("named", 0, 9, 8, model="small"),
        job("sized", 0, 9, 8),
        job("odd", 0, 9, 8, model="x"),
    ]
    run = replay(jobs, nodes=3, assume="default")
    named, sized, odd = run.attempts.step_time_s
    assert named != sized == odd
    assert warned(run, "The model of 1 job has no profile")


@pytest.mark.slow
def test_venus_runs_longer_and_queues_more_on_pcie():
    trace = outside_data("traces/helios_venus_2020-09.csv.gz")
    nvlink, pcie = (
        replay(trace, "fifo", 135, assume=ON_A100, cluster={"name": name})
        for name in ("a100", "pcie")
    )
    longer = pcie.jobs.eval("end - start") - nvlink.jobs.eval("end - start")
    assert (longer[pcie.jobs.gpus == 1] == 0).all()
    assert (longer[(pcie.jobs.gpus > 1) & (pcie.jobs.duration > 100)] > 0).all()
    assert pcie.metrics["wait_mean_s"] > nvlink.metrics["wait_mean_s"]
