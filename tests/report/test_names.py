"""Users' text stays text, wherever it is shown."""

import csv
import re

import pandas as pd
import pytest

import sim
from sim.report.figures import style
from tests.report.pages import HOSTILE, figure_texts, page_in, svg_texts, text_in
from tests.support import job, replay

pytestmark = pytest.mark.filterwarnings("ignore::sim.ReplayWarning")

STEERING = "a\x1b[31m\u202eb"


def jobs_named(names):
    return [job(name, n, 900, 3 + n % 4, name, user=name) for n, name in enumerate(names)]


@pytest.mark.slow
def test_in_the_page_and_its_figures(tmp_path):
    policies = {HOSTILE[0]: "fifo", HOSTILE[2]: "priority"}
    jobs = pd.DataFrame(jobs_named([*HOSTILE, STEERING]))
    sim.compare(jobs, policies, cluster={"nodes": 2}, replicates=2, out=tmp_path)
    page = page_in(tmp_path)
    assert page.count("<script") == 1
    assert not re.search("<img src=x|[\x1b\u202e]", page)
    assert all(name in text_in(page) for name in HOSTILE)
    figures = figure_texts(page)
    assert set(HOSTILE) <= set(figures["The median, p90, p99 and mean wait by team"])
    assert set(policies) <= set(figures["GPUs in use and demand, over time"])


@pytest.mark.parametrize("draw", ["waits_by_team", "nodes", "budgets", "budgets_over_time"])
def test_in_figures_that_the_user_saves(tmp_path, draw):
    names = [r"$\frac{$", "$x$ 研究", "_hidden"]
    figure = getattr(sim.figures, draw)({"$5 or $6": replay(jobs_named(names))})
    figure.savefig(tmp_path / "figure.svg")
    shown = {text.strip() for text in svg_texts((tmp_path / "figure.svg").read_bytes())}
    assert {*names, "$5 or $6"} <= shown
    assert style.as_bytes(figure, "png").startswith(b"\x89PNG")


@pytest.mark.slow
def test_in_the_terminal_and_in_spreadsheets(schedsim, tmp_path):
    trace = tmp_path / "[bold]:smile:.csv"
    too_large = job(STEERING, 0, 9, 99, HOSTILE[0])
    pd.DataFrame([*jobs_named([*HOSTILE, STEERING]), too_large | {"job_id": "+1"}]).to_csv(trace)
    keys = ("policy=fifo,easy", "cluster.nodes=2", "replicates=1", "workers=1", "report=false")
    status, out, err = schedsim("compare", trace, *keys, "csv=true", "tables=true", "out=o")
    assert status == 0
    assert all(name in out for name in (trace.name, *HOSTILE))
    assert not re.search("[\x1b\u202e]", out + err)

    cells = set()
    for path in (tmp_path / "o").rglob("*.csv"):
        with path.open(encoding="utf-8-sig", newline="") as file:
            cells |= {cell for row in csv.reader(file) for cell in row}
    assert {"'" + HOSTILE[4], "'@SUM(1)", "'+1"} <= cells
    assert [cell for cell in cells if re.match(r"\s*([=+@]|-(?![\d.e+-]+$|inf$))", cell)] == []


def test_in_an_error(schedsim, write):
    trace = write("jobs.csv", pd.DataFrame(jobs_named([STEERING])).to_csv(index=False))
    status, _, err = schedsim("run", trace, f"accounts.file={write('tree.yaml', 'other: 1')}")
    assert status == 2
    assert r"a\x1b[31m\u202eb" in err
