"""The first page, the teams' pages and the terminal's one screen."""

import math
import re

import pandas as pd
import pytest

import sim
from sim.report import numbers
from tests.report.pages import HOSTILE, first_page_in, page_in, text_in
from tests.support import DAY, EXAMPLE, HOUR, ROOT, job

pytestmark = pytest.mark.filterwarnings("ignore::sim.ReplayWarning")

ONE_NODE = {"cluster": {"nodes": 1}, "assume": "nothing", "replicates": 1}


def month(long_hours):
    """Each day, production holds the node for so long, and four quick jobs outrank it."""
    jobs = []
    for day, hours in enumerate(long_hours):
        own = {"qos": "production", "priority": 0, "user": "pat"}
        jobs.append(job(f"p{day}", day * DAY, hours * HOUR, 8, "models", **own))
        own = {"qos": "normal", "priority": 1, "user": "quinn"}
        jobs += [
            job(f"q{day}-{n}", day * DAY + 900 * n, 600, 8, "evals", **own) for n in (1, 2, 3, 4)
        ]
    return pd.DataFrame(jobs)


def verdict_of(folder):
    return text_in(re.search("<h1>(.*?)</h1>", page_in(folder), re.DOTALL)[1])


@pytest.fixture(scope="module")
def switched(tmp_path_factory):
    out = tmp_path_factory.mktemp("switched")
    sim.compare(month([10] * 30), ["fifo", "priority"], out=out, **ONE_NODE)
    return out


def test_it_says_what_to_do_who_pays_and_how_sure_in_few_words(switched):
    assert verdict_of(switched) == (
        "Pilot static priority if the price is acceptable: the average wait falls from 7.7 h to "
        "8 min, but 30 jobs of QOS production become preemptible."
    )
    page = first_page_in(switched)
    for words in (
        "30 jobs of QOS production become preemptible: none was ever stopped for another job, "
        "and now 30 of them are.",
        "The average wait for team models rises from 0 s to 40 min.",
        "Fairly sure of the",
        "which weeks were seen",
        "that jobs can resume",
    ):
        assert words in page
    assert len(page.split()) < 450
    assert '<details id="rest">' in page_in(switched)  # and so folded


@pytest.mark.slow
def test_the_other_way_round_it_keeps_what_there_is(tmp_path):
    sim.compare(
        month([10] * 30), ["fifo", "priority"], incumbent="priority", out=tmp_path, **ONE_NODE
    )
    assert verdict_of(tmp_path).startswith("Keep static priority: ")
    assert "the average wait rises from 8 min to 7.7 h" in verdict_of(tmp_path)


@pytest.mark.slow
def test_a_large_but_uncertain_change_is_called_that_everywhere(schedsim, tmp_path):
    month([200] + [0.1] * 29).to_csv("t.csv")
    args = ("t.csv", "policy=priority,fifo", "cluster.nodes=1", "assume=nothing", "replicates=1")
    out = schedsim("compare", *args, "tables=true", "out=o").out
    assert re.search(r"Mean wait .* large but uncertain \(\+", out)
    assert re.search(r"\nevals .* large but uncertain", out)
    assert re.search(
        r"Average wait \S+ \w+ \S+ \w+ large but uncertain", first_page_in(tmp_path / "o")
    )
    row = pd.read_parquet("o/differences.parquet").query("by == 'all' and metric == 'wait_mean_s'")
    assert row[["detectable", "large_but_uncertain"]].to_numpy().tolist() == [[False, True]]


def test_it_gives_no_advice_on_what_nobody_chooses(schedsim):
    month([10] * 30).to_csv("t.csv")
    args = ("t.csv", "policy=fifo", "trace.load=0.5,2", "replicates=1", "report=false")
    assert schedsim("compare", *args).out.startswith(
        "From first come, first served (trace.load=0.5) to"
    )


def test_a_teams_page_stands_alone_and_names_nobody_else(switched):
    links = re.findall(r'<a href="(teams/[^"]+)">(\w+)</a>', page_in(switched))
    pages = {team: (switched / file).read_text(encoding="utf-8") for file, team in links}
    assert set(pages) == {"models", "evals"}
    text = text_in(pages["models"])
    assert "this team's average wait rises from 0 s to 40 min, and jobs are preempted" in text
    assert ("pat" in text.split(), "which weeks were seen" in text) == (True, True)
    assert not re.search(r"evals|quinn|<script|href=\"(?!data:)", pages["models"])


@pytest.mark.slow
def test_teams_pages_are_replaced_with_the_report_and_other_files_stay(tmp_path):
    names = [*HOSTILE, "Team", "team"]
    jobs = pd.DataFrame(job(f"j{n}", n, 60, 1, name) for n, name in enumerate(names))
    sim.simulate(jobs, out=tmp_path)
    pages = list(tmp_path.glob("teams/*"))
    assert len({page.name.lower() for page in pages}) == len(jobs)
    assert not any(re.search("<script|<img", page.read_text(encoding="utf-8")) for page in pages)
    (copy := tmp_path / "teams/mine.html").write_bytes(pages[0].read_bytes())
    sim.simulate(jobs, out=tmp_path, report=False)
    assert list(tmp_path.glob("teams/*")) == [copy]


@pytest.mark.parametrize(
    ("metric", "value", "margin", "text"),
    [
        ("wait_mean_s", 9.34 * HOUR, 11 * HOUR, "9 h"),
        ("wait_mean_s", 9.34 * HOUR, 0.3 * HOUR, "9.3 h"),
        ("wait_mean_s", 37 * 60, 30 * 60, "40 min"),
        ("wait_mean_s", 59 * 60, 30 * 60, "1 h"),
        ("lost_gpu_hours", 5234, 1, "5,200"),
        ("goodput", 0.9437, 0.001, "94.4%"),
        ("goodput", 0.8737, 0.3, "87%"),
        ("wait_mean_s", 0, math.nan, "0 s"),
    ],
)
def test_a_figure_has_no_more_digits_than_its_interval_supports(metric, value, margin, text):
    assert numbers.rough(metric, value, margin) == text


@pytest.mark.parametrize(("hours", "texts"), [(14.8, ["12 h", "15 h"]), (13, ["10 h", "10 h"])])
def test_rounding_does_not_hide_a_change_of_a_fifth(hours, texts):
    values = [12 * HOUR, hours * HOUR]
    rough = [numbers.rough("wait_p90_s", value, 35 * HOUR) for value in values]
    assert numbers.told_apart("wait_p90_s", values, rough) == texts


def test_a_rounded_range_includes_zero_only_if_the_interval_does():
    assert numbers.rough_range("wait_mean_s", -32 * 60, 14 * 60) == "−50 to −10 min"
    assert numbers.rough_range("wait_mean_s", 21 * 60, 20.5 * 60) == "+0.5 to +50 min"
    assert numbers.rough_range("goodput", 0.01, 0.022) == "−2 to +4 pt"


@pytest.mark.slow
@pytest.mark.parametrize(
    "args",
    [
        ("run", EXAMPLE),
        ("compare", ROOT / "traces/example_site", "policy=fair_share,easy,priority"),
        (
            "compare",
            "scenario=ai2_old,ai2_new,ai2_plus",
            "trace=ai2",
            "trace.gpus=64",
            "trace.span=2d",
        ),
        (
            "sweep",
            EXAMPLE,
            "policy.window=1h,2h,1d",
            "policy.max_protection=0,1h,8h",
            "objective=wait_p90_s",
        ),
    ],
    ids=["run", "site", "demo", "sweep"],
)
def test_the_terminal_summary_is_one_screen(schedsim, args):
    few = ["replicates=2", "workers=1"] * (args[0] != "run")
    status, out, _ = schedsim(*args, *few, "report=false", "out=o")
    assert (status, len(out.splitlines()) <= 30, max(map(len, out.splitlines())) <= 100) == (
        0,
        True,
        True,
    ), out
    assert "tables=true" in out


@pytest.mark.slow
def test_full_tables_have_no_row_that_says_nothing(schedsim):
    out = schedsim(
        "compare", EXAMPLE, "policy=fifo,easy", "replicates=2", "tables=true", "report=false"
    ).out
    assert ("Utilization" in out, "Preemptions" in out, "Queued for protection" in out) == (
        True,
        False,
        False,
    )


@pytest.mark.slow
def test_an_oracle_is_named_on_the_first_page(schedsim, tmp_path):
    schedsim("compare", EXAMPLE, "policy=fifo,sjf", "replicates=1", "workers=1", "out=o")
    assert "is an oracle" in text_in(first_page_in(tmp_path / "o"))
