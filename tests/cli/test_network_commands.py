import io
import re
from pathlib import Path

import pandas as pd
import pytest
import yaml

import sim
from sim.network.collectives import Collective
from tests.support import DATA, EXAMPLE, hardware, nccl_log, nodes_of, outside_data

SIZES = [4**power for power in range(4, 17)]
SITE = hardware(
    measured={
        "launch_us": 20,
        "intra_gbytes_per_s": 300,
        "network_gbytes_per_s": 60,
        "network_hop_us": 15,
    }
)


def site_log(nodes, gpus=8, **keys):
    collective = Collective("all_reduce", nodes_of(SITE, nodes, gpus), SITE)
    return nccl_log(nodes, gpus, lambda size: collective.cost(size).time_us, SIZES, **keys)


def predictions(printed):
    assert printed.status == 0, printed.err
    return pd.read_csv(io.StringIO(printed.out)).iloc[:, -1].tolist()


def test_one_collective_shows_its_terms_and_plots(schedsim, tmp_path):
    out = schedsim(
        "collective", "cluster=pcie", "bytes=14GB", "algorithm=Ring", "plot=a b/c.svg"
    ).out
    for words in (
        "latency",
        "bandwidth",
        "Limiting link",
        "PCIe 4",
        "Bus bandwidth",
        "24.5 GB from each GPU",
        "gather_to_one",
    ):
        assert words in out
    assert all(
        f">{name}<" in (tmp_path / "a b/c.svg").read_text(encoding="utf-8")
        for name in ("ring", "tree")
    )


def test_one_step_shows_what_was_chosen_and_plots(schedsim, tmp_path):
    out = schedsim("steptime", "model=Llama3-70B", "gpus=64", "plot=s.svg").out
    assert re.search(r"Step time +1[45]\.\d s", out)  # NVIDIA published 14.72 s for this layout
    assert re.search(r"Chosen:.* dp=2 ", out)
    assert "The same global batch" in (tmp_path / "s.svg").read_text(encoding="utf-8")


def test_a_table_keeps_its_cells_and_blanks_take_the_usual_values(schedsim, write, tmp_path):
    text = "note;GPU;nodes;nic_gbps;bytes\n"
    text += "007;A100;2;200,0;1048576\nx,y;a100;2;;1MiB\n;a100;;;1048576\n"
    assert schedsim("collective", write("t.csv", text), "out=o.csv").status == 0
    table = pd.read_csv("o.csv", dtype=str, keep_default_na=False)
    assert table.note.tolist() == ["007", "x,y", ""]
    a100 = hardware(gpu="a100")
    two, one = (
        Collective("all_reduce", nodes_of(a100, n), a100).cost(2**20).time_us for n in (2, 1)
    )
    assert table.predicted_us.astype(float).tolist() == pytest.approx([two, two, one], rel=1e-5)


def test_in_a_table_what_does_not_fit_or_cannot_be_forced_gets_a_warning_and_a_prediction(
    schedsim, write
):
    printed = schedsim("steptime", write("s.csv", "params_b,gpus,sharding\n1,8,none\n70,8,\n"))
    assert min(predictions(printed)) > 0
    assert re.fullmatch(
        r"warning: .*s\.csv, line 3: It seems not to fit in memory.*\n", printed.err
    )
    printed = schedsim("collective", write("c.csv", "gpu,algorithm,bytes\na100,nvls,9\na100,,9\n"))
    assert len(set(predictions(printed))) == 1
    assert "line 2: algorithm=nvls" in printed.err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("verb", "name", "measured", "most"),
    [
        ("collective", "collectives", "time_us", 0.15),
        ("steptime", "step_times", "step_time_s", 0.05),
    ],
)
def test_the_real_tables_without_their_answers(schedsim, verb, name, measured, most):
    table = pd.read_csv(outside_data(f"nccl/{name}.csv"))
    labels = [measured, "curve_id", "cluster", "healthy", "group", "model", "source"]
    table.drop(columns=labels, errors="ignore").to_csv("blind.csv", index=False)
    assert (predictions(schedsim(verb, "blind.csv")) / table[measured] - 1).abs().median() < most


@pytest.mark.slow
def test_calibration_recovers_a_site_and_its_file_is_used_everywhere(schedsim, write):
    shapes = [(1, 2), (1, 8), (2, 8), (4, 8)]  # two widths tell the launch from the hops
    logs = [write(f"{shape}.log", site_log(*shape)) for shape in shapes]
    out = schedsim("calibrate", *logs, "out=site.yaml").out
    stored = yaml.safe_load(Path("site.yaml").read_text())
    assert {name: stored["measured"][name] for name in SITE.measured} == pytest.approx(
        SITE.measured, rel=0.15
    )
    spec_sheet, left_out = (
        float(re.search(rf"{row} +([\d.]+)%", out)[1])
        for row in ("spec sheet", "on sizes left out")
    )
    assert left_out < 3 < 30 < spec_sheet
    assert "node counts left out" in out

    # The measured rate holds whatever a row says of the NICs, which the logs could not show.
    table = write(
        "t.csv", "gpu,nodes,nics_per_node,bytes\nh100,16,,1073741824\nh100,16,2,1073741824"
    )
    expected = Collective("all_reduce", nodes_of(SITE, 16), SITE).cost(2**30).time_us
    assert predictions(schedsim("collective", table, "cluster.file=site.yaml")) == pytest.approx(
        [expected] * 2, rel=0.03
    )
    assert (
        schedsim(
            "run",
            EXAMPLE,
            "cluster.file=site.yaml",
            "assume.recorded_on=h100",
            "out=o",
            "report=false",
        ).status
        == 0
    )
    assert sim.load_run("o").attempts.slowdown.max() > 1.01
    for key in ("gpu=a100", "nic_gbps=800", "cluster.intra_link=pcie4"):
        assert (
            "its measured rate would hide"
            in schedsim("collective", "cluster.file=site.yaml", key).err
        )
    other = write("o.csv", "gpu,nodes,bytes\na100,4,1073741824")
    printed = schedsim("collective", other, "cluster.file=site.yaml")
    assert predictions(printed) == predictions(schedsim("collective", other))
    assert "a100 gets its spec sheet" in printed.err


@pytest.mark.parametrize("key", ["nics_per_node=1", "cluster.nics_per_node=1", "cluster=pcie"])
def test_a_key_fills_the_blanks_of_every_gpus_rows(schedsim, write, key):
    table = write("t.csv", "gpu,nodes,bytes\nh100,4,1GiB\nv100,4,1GiB")
    slow, usual = (predictions(schedsim("collective", table, *more)) for more in ([key], []))
    assert all(a > 3 * b for a, b in zip(slow, usual, strict=True))


def test_a_column_that_is_not_read_is_pointed_out(schedsim, write):
    assert (
        "column sharp is not read"
        in schedsim("collective", write("t.csv", "bytes,nodes,sharp\n9,2,true")).err
    )


def test_a_named_model_is_cut_to_the_gpus(schedsim):
    assert (
        "tp=4 pp=2 cp=1" in schedsim("steptime", "model=llama3_70b", "gpus=8", "cluster=b300").out
    )


@pytest.mark.parametrize("protocol", ["simple", "auto"])
def test_a_forced_protocol_that_the_log_does_not_state_is_not_taken_for_slow_links(
    schedsim, write, protocol
):
    collective = Collective("all_reduce", nodes_of(hardware(), 1), hardware(), "ring", protocol)
    log = write("ring.log", nccl_log(1, 8, lambda size: collective.cost(size).time_us, SIZES))
    assert ("Simple was forced" in schedsim("calibrate", log).err) == (protocol == "simple")
    hop_us = yaml.safe_load(Path("cluster.yaml").read_text())["measured"]["intra_hop_us"]
    assert hop_us == pytest.approx(hardware().generation["hop_us"], rel=0.05)


@pytest.mark.slow
def test_nodes_settles_only_what_a_log_leaves_open(schedsim, write):
    def unlisted(nodes):
        return write(f"{nodes}.log", re.sub(r".*Rank.*\n", "", site_log(nodes)))

    assert re.search(
        r"could be of \d+ to \d+ nodes", schedsim("calibrate", unlisted(128), "nodes=4").err
    )
    out = schedsim("calibrate", unlisted(4), unlisted(128), "nodes=128").out
    assert "on 4 × 8, all_reduce on 128 × 8" in out


@pytest.mark.parametrize(
    ("name", "gpu", "link"),
    [
        ("A100-SXM4-40GB", "a100_40gb", "nvswitch"),
        ("NVIDIA H100 NVL", "h100", "pcie5"),
        ("NVIDIA GeForce RTX 4090", "rtx4090", "pcie4_host"),
    ],
)
def test_the_log_names_the_gpu_whatever_the_preset(schedsim, write, name, gpu, link):
    assert schedsim("calibrate", write("a.log", site_log(1, gpu=name)), "cluster=lab").status == 0
    stored = yaml.safe_load(Path("cluster.yaml").read_text())
    assert (stored["gpu"], stored["intra_link"]) == (gpu, link)


@pytest.mark.parametrize(
    "path", sorted(DATA.glob("nccl/logs/*"))[::4] or [None], ids=lambda path: path and path.stem
)
def test_real_logs_calibrate(schedsim, path):
    outside_data("nccl/logs")
    assert schedsim("calibrate", path).status == 0
    assert schedsim("collective", "cluster.file=cluster.yaml").status == 0


def test_a_user_adds_a_gpu_and_a_network(schedsim, write):
    text = "gpu: x1\nnetwork: fast\ncatalog:\n  gpus: {x1: {like: h100, tflops: 2000}}\n"
    text += "  networks: {fast: {like: roce, hop_us: 1}}\n"
    table = write("t.csv", "params_b,gpus\n7,16")
    assert predictions(
        schedsim("steptime", table, f"cluster.file={write('c.yaml', text)}")
    ) < predictions(schedsim("steptime", table))


def test_a_key_beats_the_cluster_file_which_beats_the_preset(schedsim, write):
    file = write("c.yaml", "nodes: 3\nnic_gbps: 50")
    out = schedsim("run", "cluster.nodes=5", f"cluster.file={file}", "cluster=pcie", "--keys").out
    cluster = yaml.safe_load(out)["cluster"]
    assert (cluster["nodes"], cluster["nic_gbps"], cluster["intra_link"]) == (5, 50, "pcie4")


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ("collective gpu=h1000", "gpu=h1000 is not known. Did you mean h100?"),
        ("collective gpu=l40s intra_link=nvswitch", "needs NVLink"),
        ("collective intra_link=pcie4 nvlink_nodes=4", "needs intra_link=nvswitch"),
        ("collective byts=1", "Did you mean bytes?"),
        ("collective bytes=lots", "not a size"),
        ("collective bytes=-1", "out of range"),
        ("collective collective=gossip", "not known"),
        ("collective gpu=a100 algorithm=nvls", "cannot run all_reduce"),
        ("collective network=roce sharp=true", "roce has none"),
        ("collective nodes=1,2", "takes one value"),
        ("collective out=o.csv", "needs a table"),
        ("collective bad.csv", "bad.csv, line 3: gpu=tpu is not known"),
        ("collective bad.csv out=bad.csv", "also an input"),
        ("collective good.log", "good.log has no rows under any of the columns"),
        (
            "collective cluster.file=typo.yaml",
            "typo.yaml, line 2: unknown key nic_gps. Did you mean nic_gbps?",
        ),
        ("collective cluster.file=range.yaml", "range.yaml: nics_per_node=0 is out of range"),
        ("collective cluster.file=future.yaml", "format version 9"),
        ("collective cluster.catalog.gpus.x.tflops=1", "lacks generation"),
        ("steptime gpus=8", "params_b is needed"),
        ("steptime model=lama3_8b gpus=8", "Did you mean llama3_8b?"),
        ("steptime params_b=7 gpus=12 tp=8", "The layout is impossible"),
        ("steptime params_b=70 gpus=3 gpu=b300", "at least 4 GPUs of 288 GB"),
        ("calibrate", "takes one or more logs"),
        ("calibrate bad.csv", "no table of nccl-tests results"),
        ("calibrate cut.log", "cut short"),
        ("calibrate alien.log", "The GPU 'Acme Z9' is not known"),
        ("calibrate good.log a100.log", "different GPUs"),
        ("calibrate good.log a100.log gpu=a100", "different GPUs"),
        ("run cluster.degraded_links.500=0.5 trace.span=1d", "names node 500"),
    ],
)
def test_bad_input(schedsim, write, args, words):
    write("bad.csv", "gpu,bytes\nh100,1\ntpu,1")
    write("good.log", site_log(1))
    write("cut.log", site_log(1)[:1200])
    write("alien.log", site_log(1, gpu="Acme Z9"))
    write("a100.log", site_log(1, gpu="A100-SXM4-80GB"))
    write("typo.yaml", "gpu: h100\nnic_gps: 1")
    write("range.yaml", "nics_per_node: 0")
    write("future.yaml", "format_version: 9")
    status, out, err = schedsim(*args.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert words in err


@pytest.mark.parametrize("case", [("collective",), ("steptime", "model=llama3_8b", "gpus=16")])
def test_listed_nodes_are_used_if_they_are_of_one_kind(schedsim, write, case):
    write("slurm.conf", "NodeName=n[1-4] Gres=gpu:a100:4")
    write(
        "two.yaml", "node_groups: [{nodes: 9, gpu: h100}, {nodes: 4, gpu: a100, gpus_per_node: 4}]"
    )
    alike = schedsim(*case, "cluster.gpu=a100", "cluster.gpus_per_node=4", "cluster.nodes=4")
    assert "A node has 4 A100" in alike.out
    assert schedsim(*case, "cluster.file=slurm.conf") == alike
    assert schedsim(*case, "cluster.file=two.yaml", "gpu=a100") == alike
    for choice in ([], ["gpu=b200"]):
        status, _, err = schedsim(*case, "cluster.file=two.yaml", *choice)
        assert (status, "one kind of node" in err) == (2, True)
