import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sim.model.errors import InputError
from sim.model.hosts import expand_hosts
from sim.sites.slurm.conf import SlurmConf

TEXT = """\
# Café cluster
ClusterName=Lab   # trailing comment
SchedulerParameters = bf_window=120,\\
bf_interval=5
NodeName=DEFAULT CPUs=64 Gres=gpu:8
NODENAME=n[1-2] \\  # continued
    Reason="fan \\#2 broke" gres=gpu:4
NodeName=DEFAULT CPUs=32
NodeName=m1 Features=
PartitionName=gpu Nodes=n[1-2],m1 PreemptMode=OFF
"""


def read(folder, text, encoding="utf-8"):
    (folder / "slurm.conf").write_bytes(text.encode(encoding))
    return SlurmConf(folder / "slurm.conf")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.filterwarnings("ignore:.* is not UTF-8")
def test_lines_become_records(tmp_path, encoding, newline):
    conf = read(tmp_path, TEXT.replace("\n", newline), encoding)
    assert {key: conf.get(key) for key in conf.settings} == {
        "clustername": "Lab",
        "schedulerparameters": "bf_window=120,bf_interval=5",
    }
    assert [(line.number, line.values) for line in conf.entries("nodename")] == [
        (6, {"nodename": "n[1-2]", "cpus": "64", "gres": "gpu:4", "reason": "fan #2 broke"}),
        (9, {"nodename": "m1", "cpus": "32", "gres": "gpu:8", "features": ""}),
    ]
    assert next(conf.entries("partitionname")).hosts("nodes") == ["n1", "n2", "m1"]


@pytest.mark.parametrize("name", ["d/lab.conf", "d/%c.conf", "d/*.conf", "/no/such/d/lab.conf"])
def test_included_lines_take_the_place_of_the_include(tmp_path, name):
    (tmp_path / "d").mkdir()
    (tmp_path / "d/lab.conf").write_text("\nA=2 B=2\n")
    (tmp_path / "d/empty.conf").touch()
    conf = read(tmp_path, f"ClusterName=lab A=1\ninclude {name}\nB=3")
    assert (conf.get("a"), conf.get("b")) == ("2", "3")
    assert conf.settings["a"].where == f"{tmp_path}/d/lab.conf, line 2"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("just words", "expected Key=value"),
        ('A="open', "quotes closed"),
        ("Include other.conf", "other.conf is missing"),
        ("Include slurm.conf", "includes itself"),
        ("Include .", "is not a file"),
    ],
)
def test_errors_name_the_line(tmp_path, line, message):
    with pytest.raises(InputError, match=f"slurm.conf, line 2: .*{message}"):
        read(tmp_path, f"A=1\n{line}\n")


def test_host_ranges_keep_their_padding_and_multiply():
    hosts = expand_hosts("n[08-10,7],gpu[1-2]x[1-2]-ib, login", "here")
    assert " ".join(hosts) == "n08 n09 n10 n7 gpu1x1-ib gpu1x2-ib gpu2x1-ib gpu2x2-ib login"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("n[1-4", "bracket"),
        ("n[[1]]", "bracket"),
        ("n[4-1]", "'4-1' where"),
        ("n[a-c]", "'a-c' where"),
        ("n[1-99999999999]", "more than 1,000,000"),
        ("a[1-1000]b[1-1000]c[1-1000]", "more than 1,000,000"),
    ],
)
def test_bad_host_lists_are_refused(text, message):
    with pytest.raises(InputError, match=f"here: .*{message}"):
        expand_hosts(text, "here")


@given(st.integers(0, len(TEXT)), st.integers(0, 9), st.text('[]-,="\\#\n 09n', max_size=6))
def test_a_mangled_file_is_read_or_refused(tmp_path_factory, at, cut, extra):
    with contextlib.suppress(InputError):
        conf = read(tmp_path_factory.getbasetemp(), TEXT[:at] + extra + TEXT[at + cut :])
        assert all(host for line in conf.lines for host in line.hosts("nodename"))
