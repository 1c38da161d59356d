"""A calibration stays physical, and does not make predictions worse without saying so."""

from pathlib import Path

import numpy as np
import pytest

import sim
from sim.config.clusters import ClusterKeys
from sim.network.calibration import links
from sim.network.collectives import Collective
from sim.network.fabric import full_intra_link, full_network_link
from sim.network.fitting import Measurement
from tests.support import EXAMPLE, hardware, nccl_log, nodes_of

LOGS = Path(__file__).with_name("logs")
SIZES = [4**power for power in range(4, 17)]
MIB, H100 = 2**20, hardware()
pytestmark = pytest.mark.filterwarnings("ignore::sim.ReplayWarning")


def times_on(on, nodes, gpus=8):
    collective = Collective("all_reduce", nodes_of(on, nodes, gpus), on)
    return lambda size: collective.cost(size).time_us


def curve(on, nodes, factor=lambda size: 1, sizes=SIZES):
    times = [times_on(on, nodes)(size) * factor(size) for size in sizes]
    return Measurement("all_reduce", nodes, 8, np.array(sizes, float), np.array(times))


def warned(site, words):
    return any(words in warning for warning in site.warnings)


def test_a_slow_network_is_not_blamed_on_nvlink():
    site = sim.calibrate(LOGS / "slow-network.log")
    assert site.measured["network_gbytes_per_s"] == pytest.approx(25, rel=0.05)
    spec_sheet = full_intra_link(H100).gbytes_per_s
    assert site.measured["intra_gbytes_per_s"] == pytest.approx(spec_sheet, rel=0.001)
    assert "intra_gbytes_per_s" in site.kept
    assert "As on the spec sheet: " in site.as_yaml()
    assert warned(site, "Add a log of one node")


def test_slow_middle_sizes_do_not_spoil_the_large_ones():
    errors = sim.calibrate(LOGS / "slow-middle-sizes.log").errors
    assert errors.large_median.iloc[-1] <= errors.large_median.iloc[0] + 0.01
    assert errors["median"].iloc[-1] < errors["median"].iloc[0] / 2


@pytest.mark.parametrize("counts", [[2], [1, 2]])
def test_two_nodes_that_are_a_little_slow_say_nothing_of_the_network(counts):
    curves = [curve(H100, nodes, lambda size, n=nodes: 1.06 ** (n - 1)) for nodes in counts]
    found = links.fit_links(curves, H100)
    assert "network_gbytes_per_s" in found.unidentified
    large = 8 * 2**30
    assert times_on(found.hardware, 16)(large) < 1.1 * times_on(H100, 16)(large)


def test_values_that_would_harm_the_large_sizes_are_given_up(monkeypatch):
    def solve(problem, free):
        return (
            {"launch_us": 50} | {"intra_ramp_us": 900}
            if "intra_ramp_us" in free
            else {"launch_us": 50}
        )

    monkeypatch.setattr(links._Problem, "solve", solve)
    monkeypatch.setattr(links._Problem, "identified", lambda problem, fitted: fitted)
    found = links.fit_links([curve(H100, 1, sizes=[8, 2**30, 2**33])], H100)
    assert found.harmful == ["intra_ramp_us"]
    assert found.hardware.measured["intra_ramp_us"] == full_intra_link(H100).ramp_us


def test_no_more_values_are_fitted_than_the_rows_can_tell():
    site = sim.calibrate(LOGS / "bare.json")
    assert len(site.measured) - len(site.kept) == 1


def test_large_sizes_alone_leave_the_latencies_as_they_are():
    found = links.fit_links([curve(H100, 4, lambda size: 3, SIZES[-4:])], H100)
    assert {"launch_us", "network_hop_us", "intra_hop_us"} <= set(found.unidentified)
    rate = full_network_link(H100).gbytes_per_s
    assert found.hardware.measured["network_gbytes_per_s"] == pytest.approx(rate / 3, rel=0.1)


def test_a_log_that_beats_the_line_rate_changes_assumed_nics_and_not_stated_ones(write):
    real = hardware(gpu="l40s", nic_gbps=200, gpus_per_node=2)
    log = write("a.log", nccl_log(4, 2, times_on(real, 4, 2), SIZES, gpu="NVIDIA L40S"))
    assumed, stated = sim.calibrate(log), sim.calibrate(log, nic_gbps=100, nics_per_node=1)
    assert assumed.cluster["nic_gbps"] == 200
    assert warned(assumed, "it was given nic_gbps=200")
    assert assumed.errors.large_median.iloc[-1] < 0.02
    assert stated.measured["network_gbytes_per_s"] <= 100 / 8
    assert warned(stated, "faster than the model allows")
    assert warned(stated, "network_gbytes_per_s stopped at its bound")


def test_a_host_that_routes_pcie_at_its_full_rate_is_fitted_below_the_nominal_one(write):
    text = nccl_log(1, 8, lambda size: 30 + size * 1.75 / 25e3, SIZES, gpu="NVIDIA L40S")
    site = sim.calibrate(write("a.log", text))
    assert site.measured["intra_gbytes_per_s"] == pytest.approx(25, rel=0.03)
    assert (site.cluster["gpus_per_pcie_switch"], site.cluster["sockets"]) == (8, 1)


def test_logs_that_disagree_are_pointed_out(write):
    def log(nodes, factor):
        times = times_on(H100, nodes)
        return write(f"{nodes}.log", nccl_log(nodes, 8, lambda s: factor * times(s), SIZES[-5:]))

    site = sim.calibrate([log(4, 1), log(8, 2)])
    assert warned(site, "The fit misses all_reduce on")
    assert warned(site, "on node counts left out, the error from 64 MiB is")


def test_a_hump_that_several_node_counts_share_is_kept_and_used(write, tmp_path):
    def log(nodes):
        times = times_on(H100, nodes)
        humped = nccl_log(nodes, 8, lambda size: times(size) * (1 + 0.2 * (size == 4 * MIB)), SIZES)
        return write(f"{nodes}.log", humped)

    assert "size_factors" not in sim.calibrate(log(4)).cluster
    site = sim.calibrate([log(4), log(8)], out=(file := tmp_path / "site.yaml"))
    assert site.cluster["size_factors"]["all_reduce"][4 * MIB] == pytest.approx(1.2, rel=0.04)
    for nodes, factor in ((16, 1.2), (1, 1)):
        found = sim.collective(cluster=file, nodes=nodes, bytes="4MiB").predicted_us.item()
        assert found == pytest.approx(factor * times_on(H100, nodes)(4 * MIB), rel=0.03)


def test_a_corrected_time_never_falls_as_bytes_grow():
    on = hardware(size_factors={"all_reduce": {1024: 0.3, MIB: 9, 32 * MIB: 5}})
    collective, sizes = Collective("all_reduce", nodes_of(on, 4), on), 2 ** np.arange(-1, 34, 0.1)
    times = collective.times_us(sizes)
    assert (np.diff(times) >= 0).all()
    assert collective.cost(sizes[210]).time_us == pytest.approx(times[210])
    assert times[-1] == pytest.approx(times_on(H100, 4)(sizes[-1]))


def test_the_factors_hold_only_for_the_gpu_that_was_calibrated():
    groups = [{"nodes": 2, "gpu": "h100"}, {"nodes": 2, "gpu": "a100"}]
    cluster = {"node_groups": groups, "size_factors": {"all_reduce": {MIB: 1.2}}}
    kinds = ClusterKeys.parse("cluster", cluster).kinds
    assert {kind.gpu: bool(kind.size_factors) for kind in kinds} == {"h100": True, "a100": False}


@pytest.mark.parametrize(
    ("nodes", "sizes", "stamp"),
    [(4, SIZES[-5:], "checked"), (2, SIZES[-5:], "unchecked"), (4, SIZES[:5], "unchecked")],
)
def test_only_large_sizes_on_three_nodes_or_more_vouch_for_the_network(write, nodes, sizes, stamp):
    site = sim.calibrate(write("a.log", nccl_log(nodes, 8, times_on(H100, nodes), sizes)))
    assert site.cluster["calibration"] == stamp
    band = sim.collective(cluster=site.cluster, nodes=8).error_band.item()
    assert band.startswith("between nodes, calibrated" if stamp == "checked" else "unchecked")


def test_logs_of_part_of_a_node_are_pointed_out(write):
    site = sim.calibrate(write("a.log", nccl_log(1, 2, times_on(H100, 1, 2), SIZES[-4:])))
    assert warned(site, "at most 2 of a node's 8 GPUs")


def test_a_file_of_an_earlier_release_keeps_its_small_times_and_is_warned_of(schedsim, write):
    measured = "{network_gbytes_per_s: 1506, network_hop_us: 70}"
    old = write("old.yaml", f"format_version: 1\ngpu: a100\nnetwork: efa\nmeasured: {measured}")
    answer = schedsim("collective", f"cluster.file={old}", "nodes=2", "bytes=8")
    assert "tree, protocol ll" in answer.out
    replayed = schedsim("run", EXAMPLE, f"cluster.file={old}", "cluster.nodes=4", "report=false")
    for said in (answer.err, replayed.err):
        assert "from an earlier release" in said
        assert "=1506 is above the link's nominal 50" in said
