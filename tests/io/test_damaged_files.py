"""Mangled and oversized files."""

import gzip
import os
import random
import re
from contextlib import suppress
from datetime import UTC, datetime

import pytest

from sim import InputError
from sim.config.grid import make_cells
from sim.experiments.baseline_file import read_baseline
from sim.io import files, yaml_file
from sim.model.cluster import Cluster
from sim.model.trace_options import TraceOptions
from sim.model.workload import Source
from sim.sites.accounts_file import AccountsFile
from sim.sites.maintenance import read_maintenance
from tests.support import EXAMPLE_ACCOUNTS
from tests.traces import samples

ROUNDS = int(os.environ.get("SCHEDSIM_MANGLINGS", 15))
HEADER = "job_id,submit,duration,gpus"
FIXED = "".join(
    " ".join(cell.rjust(50) for cell in row) + "\n"
    for row in (
        samples.SACCT_HEADER.split("|"),
        ["-" * 50] * 15,
        *(line.split("|") for line in samples.SACCT.splitlines()[1:]),
    )
)
FORMS = {
    "sacct": (samples.SACCT, {}),
    "sacct with commas": (samples.SACCT.replace("|", ","), {"timezone": "Europe/Oslo"}),
    "sacct without a header": (
        samples.SACCT.partition("\n")[2],
        {"fields": samples.SACCT_HEADER.split("|")},
    ),
    "sacct in fixed width": (FIXED, {}),
    "sacct json": (samples.SACCT_JSON, {}),
    "swf": (samples.SWF, {}),
    "helios": (samples.HELIOS, {}),
    "acme": (samples.ACME, {}),
    "philly": (samples.PHILLY, {}),
    "alibaba": (samples.ALIBABA, {}),
    "native": (
        f"{HEADER},start,runs,origin\na,0,9,1,2,2+4 8+5,2026-03-02T09:00:00Z\nb,5,1,1,,,\n",
        {},
    ),
}
JUNK = [
    *',;|"\n\r\t-+.:=0e{}[]\\ é٣\0',
    *(
        "",
        "9" * 25,
        "-1",
        "0.5",
        "1e400",
        "null",
        "None",
        "[]",
        "{}",
        "true",
        "\\ud800",
        "UNLIMITED",
    ),
]


def mangled(text, rng):
    """With words, marks or lines replaced, repeated or cut off."""
    pieces = re.findall(rng.choice([r"\w+|\s+|.", r'"[^"]*"|[\w:.+-]+|\s+|.', r".*\n?"]), text)
    for _ in range(rng.randrange(1, 4)):
        pieces[rng.randrange(len(pieces))] = rng.choice(rng.choice([JUNK, pieces]))
    text = "".join(pieces)
    return text[: rng.randrange(len(text) + 1)] if rng.random() < 0.1 else text


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_a_mangled_file_gives_jobs_or_a_clear_error(load, form):
    text, keys = FORMS[form]
    assert len(load(text, **keys).jobs) > 1
    for seed in range(ROUNDS):
        rng = random.Random(f"{form} {seed}")
        contents = [mangled(text, rng) for _ in range(1 + (seed % 5 == 4))]
        try:
            jobs = load(*contents, **keys).jobs
            sound = jobs.job_id.is_unique and jobs.submit.is_monotonic_increasing
            sound &= jobs.submit[0] == 0 and (jobs.duration >= 0).all() and (jobs.gpus > 0).all()
        except InputError as error:
            sound = bool(re.search(r"trace1?\.dat", str(error)))
        assert sound, contents


def settings_with(key):
    return lambda path: make_cells({key: [str(path)]})


DATED = Source("t", "native", "", origin=datetime(2026, 3, 2, tzinfo=UTC), wall_clock=True)
OTHERS = {
    "accounts": (
        EXAMPLE_ACCOUNTS.read_text() + "x: {weight_changes: {2026-04-01: 2}, max_protection: 1h}",
        lambda path: AccountsFile(path, DATED.origin),
    ),
    "cluster": (
        "degraded_links: {1: 0.5}\nnode_groups:\n- {nodes: 2, gpu: h100, rack: a}\n"
        "- {names: 'n[1-2]', gpus_per_node: 4, partitions: [x], type: v100}",
        settings_with("cluster.file"),
    ),
    "scenario": (
        "policy: easy\nseed: 1\ntrace.span: 2d\nassume:\n  outages: {repair: 4h}\nworkers: 2",
        settings_with("scenario"),
    ),
    "baseline": (
        "format_version: 1\nscenarios:\n  a:\n    trace: t.csv\n    overrides: {seed: 1}\n"
        "    warmup_s: 0\n    metrics:\n      goodput: {value: 0.5, spread: 0.1, tolerance: 5%}\n"
        "    limits:\n    - wait_max_s[team=*] <= 2d",
        read_baseline,
    ),
    "maintenance": (
        "node,start,duration\n0,2026-03-14 09:00,1h\n[1-2],3d,1800.5\n3,60,0:10:00\n",
        lambda path: read_maintenance(path, Cluster(4, 8), DATED, TraceOptions()),
    ),
}


@pytest.mark.parametrize("form", OTHERS)
def test_other_mangled_inputs_are_read_or_refused(write, form):
    text, read = OTHERS[form]
    assert read(write("input.yaml", text))
    for seed in range(ROUNDS):
        with suppress(InputError):
            read(write("input.yaml", mangled(text, random.Random(f"{form} {seed}"))))


@pytest.mark.parametrize(
    ("limit", "value", "content", "message"),
    [
        ("MAX_BYTES", 1000, gzip.compress(b"a\n" * 1000, mtime=0), "GB when unpacked"),
        ("MAX_BYTES", 1000, "a\n" * 1000, "GB when unpacked"),
        ("MAX_ROWS", 3, samples.SACCT, "more than 3 rows"),
        ("MAX_ROWS", 3, samples.PHILLY, "more than 3 rows"),
        ("MAX_LINE_BYTES", 64, f"{HEADER}\n{'a' * 70},0,1,1\n", "line 2: longer than the limit"),
    ],
    ids=["packed", "plain", "lines", "entries", "line length"],
)
def test_past_a_limit(load, monkeypatch, limit, value, content, message):
    monkeypatch.setattr(files, limit, value)
    with pytest.raises(InputError, match=message):
        load(content)


def test_a_large_packed_file_is_measured_and_then_read_whole(write, monkeypatch):
    monkeypatch.setattr(files, "_KEPT_ON_TRUST", 100)
    monkeypatch.setattr(files, "MAX_LINE_BYTES", 64)
    content = b"a line\n" * 100
    assert files.read_bytes(write("packed", gzip.compress(content))) == content


def test_too_many_columns(load):
    with pytest.raises(InputError, match="more than 1,000 columns"):
        load(HEADER + ",x" * 1000 + "\na,0,1,1")


def test_deeply_nested_json(load):
    with pytest.raises(InputError, match="nested too deeply"):
        load('{"jobs": [' + "[" * 100_000)


def test_oversized_yaml(write, monkeypatch):
    monkeypatch.setattr(yaml_file, "MAX_BYTES", 3)
    with pytest.raises(InputError, match="the limit for YAML"):
        yaml_file.YamlFile(write("accounts.yaml", "a: 1\n"))
