"""Files that are not UTF-8 are read, and always named in a warning."""

import gzip

import pytest

import sim
from sim import InputError, ReplayWarning
from sim.config.grid import make_cells
from sim.experiments.fingerprint import inputs_of
from sim.io.files import read_text
from tests.support import nccl_log
from tests.traces.samples import SACCT

WESTERN = ["José", "Müller", "Øyvind", "Françoise", "Zoë"]


def trace_of(*users):
    rows = (f"{n},{30 * n},60,1,{user}\n" for n, user in enumerate(users))
    return "job_id,submit,duration,gpus,user\n" + "".join(rows)


@pytest.fixture
def read(load, write):
    return lambda content, **keys: load(write("jobs.csv", content), **keys)


@pytest.mark.parametrize(
    ("user", "encoding"),
    [
        *((user, "Windows-1252") for user in WESTERN),
        ("Иван", "Windows-1251"),
        *(("Иван", encoding) for encoding in ("UTF-16", "UTF-16LE", "UTF-16BE", "UTF-32")),
    ],
)
@pytest.mark.parametrize("others", [0, 200])
def test_one_name_is_enough(read, user, encoding, others):
    workload = read(trace_of(*["bo"] * others, user).encode(encoding))
    assert workload.jobs.user.iloc[-1] == user
    assert workload.source.warnings == (
        f"jobs.csv is not UTF-8, and was read as {encoding}, which gives {user}. "
        "If that is wrong, set trace.encoding.",
    )


@pytest.mark.parametrize("user", ["O\u2019Neil", "\u201cbig\u201d run"])
@pytest.mark.parametrize("others", [0, 200, 4000])
def test_curly_quotes_in_windows_1252(read, user, others):
    workload = read(trace_of(*["bo"] * others, user).encode("cp1252"))
    assert workload.jobs.user.iloc[-1] == user


def test_bytes_that_no_windows_code_page_has_are_named_in_a_warning(read):
    (warning,) = read(trace_of("bo", "田中\u3000六").encode("shift_jis")).source.warnings
    assert "is not UTF-8" in warning


@pytest.mark.parametrize("user", [*WESTERN, "Иван", "田中", "محمد", "Nguyễn", "a☃b", "🚀", "µ±°"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_utf8_gives_no_warning(read, user, encoding):
    workload = read(trace_of("bo", user).encode(encoding))
    assert (workload.jobs.user[1], workload.source.warnings) == (user, ())


@pytest.mark.parametrize(("user", "encoding"), [("José", "cp1252"), ("Иван", "cp1251")])
def test_a_long_compressed_file(read, user, encoding):
    workload = read(gzip.compress(trace_of(*["bo", "al", user] * 2000).encode(encoding)))
    assert set(workload.jobs.user) == {"bo", "al", user}
    assert f"which gives {user}." in workload.source.warnings[0]


@pytest.mark.parametrize(("saved", "given"), [("utf-16", "cp1252"), ("utf-8", "utf-16-le")])
def test_a_wrong_encoding_is_named(read, saved, given):
    with pytest.raises(InputError, match=f"jobs.csv is not text in trace.encoding={given}"):
        read(trace_of("bob").encode(saved), encoding=given)


def test_an_error_in_a_file_also_names_its_encoding(read):
    with pytest.raises(InputError, match=r"(?s)has no column gpus.*was read as UTF-16"):
        read("job_id,submit,duration\na,0,1\n".encode("utf-16"))


def test_a_file_in_two_encodings_shows_the_damage_and_the_key_finds_the_line(read):
    mixed = SACCT.encode().replace("zoé".encode(), b"zo\xe9", 1)
    assert "which gives zoé, zoÃ©." in read(mixed).source.warnings[0]
    with pytest.raises(InputError, match=r"line 2: not valid text in trace\.encoding=utf-8"):
        read(mixed, encoding="utf-8")


@pytest.mark.parametrize(("user", "encoding"), [("Łukasz", "cp1250"), ("田中", "shift_jis")])
def test_the_key_settles_the_encoding(read, user, encoding):
    content = trace_of(user).encode(encoding)
    assert "set trace.encoding" in read(content).source.warnings[0]
    workload = read(content, encoding=encoding)
    assert (workload.jobs.user[0], workload.source.warnings) == (user, ())


@pytest.mark.parametrize("encoding", ["klingon", "hex"])
def test_an_unknown_encoding(read, encoding):
    with pytest.raises(InputError, match=f"trace.encoding={encoding} is not an encoding"):
        read(trace_of("bo"), encoding=encoding)


def test_the_warning_of_an_anonymized_trace_has_no_names(read):
    (warning,) = read(trace_of("José").encode("cp1252"), anonymize=True).source.warnings
    assert warning.startswith("The trace is not UTF-8, and was read as Windows-1252. If")


QUEUE = """kind: ClusterQueue
metadata: {name: lab}
spec:
  resourceGroups:
  - flavors: [{name: a, resources: [{name: nvidia.com/gpu, nominalQuota: 8}]}]"""
CONF = "ClusterName=lab\nNodeName=n[1-2] Gres=gpu:8"
INPUTS = {
    "trace.file": (trace_of("bo", "al"), []),
    "accounts.file": ("lab: 1", []),
    "cluster.file": (CONF, []),
    "scenario": ("policy: easy", []),
    "policy": ("_target_: sim.policies.fifo.Fifo", []),
    "assume.maintenance": ("node,start,duration\n0,10,1h", []),
    "policy.slurm_conf": (CONF, ["policy=fair_tree"]),
    "policy.qos_file": ("Name|Priority\nlow|1", ["policy=fair_tree"]),
    "policy.manifests": (QUEUE, ["policy=kueue"]),
}
WARNING = "saved.yaml is not UTF-8, and was read as Windows-1252, which gives José."


def saved(write, text):
    return write("saved.yaml", f"# Kept up to date by José\n{text}\n".encode("cp1252"))


@pytest.fixture
def trace(write):
    return write("jobs.csv", "job_id,submit,duration,gpus,account\na,0,60,1,lab\nb,30,60,1,lab\n")


@pytest.mark.parametrize("key", INPUTS)
def test_every_input_of_a_replay_warns_once_and_in_the_result(schedsim, write, trace, key):
    text, others = INPUTS[key]
    given = [f"{key}={saved(write, text)}", *others, *[trace] * (key != "trace.file")]
    printed = schedsim("run", *given, "report=false", "out=run")
    assert (printed.status, printed.err.count(WARNING)) == (0, 1), printed.err
    assert (trace.parent / "run" / "run.json").read_text().count("saved.yaml is not UTF-8") == 1


def test_the_warning_reaches_python_and_the_report(write, trace, tmp_path):
    with pytest.warns(ReplayWarning) as issued:
        sim.compare(trace, ["fifo", "easy"], scenario=saved(write, "seed: 1"), out=tmp_path / "out")
    assert sum(WARNING in str(warning.message) for warning in issued) == 1
    assert WARNING in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("command", "text"),
    [
        ("inspect", trace_of("bo", "al")),
        ("collective", "nodes,bytes\n2,1024"),
        ("calibrate", nccl_log(2, 4, lambda size: 30 + size / 1e4, [2**20, 2**24, 2**28])),
    ],
    ids=["inspect", "collective", "calibrate"],
)
def test_other_commands_warn_once(schedsim, write, command, text):
    printed = schedsim(command, saved(write, text))
    assert (printed.status, (printed.out + printed.err).count(WARNING)) == (0, 1), printed.err


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_cache_notices_a_change_to_an_included_file(write, encoding):
    conf = write("slurm.conf", "Include more.conf\n".encode(encoding))
    digests = set()
    for weight in (1, 2):
        write("more.conf", f"PriorityWeightAge={weight}\n")
        (cell,) = make_cells({"policy": ["fair_tree"], "policy.slurm_conf": [str(conf)]})
        digests.add(inputs_of(cell))
    assert len(digests) == 2


def test_a_warning_that_nobody_collects_is_issued(write):
    with pytest.warns(ReplayWarning, match="read as UTF-16"):
        assert read_text(write("saved", "a\r\n".encode("utf-16"))) == "a\n"
