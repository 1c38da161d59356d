import html
import re
import shlex

import numpy as np
import pandas as pd
import pytest

import sim
from sim.experiments import studies
from sim.report import first_page, numbers
from sim.store.tables import CAUSES
from tests.report.pages import SCATTERED, figure_texts, page_in, recorded_jobs, text_in
from tests.support import EXAMPLE, HOUR, job, many, replay

pytestmark = pytest.mark.filterwarnings("ignore::sim.ReplayWarning")

BEHAVIOUR = (
    *("Repairs that need a person", "Mean time to drain", "Capacity lost to outages"),
    *(
        "Mean interactive wait",
        "Sessions interrupted",
        "Gain from gaming",
        "Throughput, jobs a day",
    ),
)


@pytest.mark.slow
def test_the_command_on_a_page_makes_that_page_and_so_do_its_tables(schedsim, tmp_path):
    settings = {"assume": {"priorities": [0.5, 0.5]}, "cluster": {"name": "pcie", "nodes": 2}}
    pd.DataFrame(SCATTERED[:1]).to_csv(trace := tmp_path / "it's a trace.csv")
    sim.compare(trace, ["fifo", "priority"], replicates=2, out=tmp_path / "o", **settings)
    page = page_in(tmp_path / "o")
    program, *args = shlex.split(html.unescape(re.search('"command">(.*)</pre>', page)[1]))
    assert (program, schedsim("report", "o").status) == ("schedsim", 0)
    assert page_in(tmp_path / "o") == page
    assert schedsim(*args, f"out={tmp_path / 'again'}", "workers=1").status == 0
    assert page_in(tmp_path / "again") == page


@pytest.mark.parametrize(
    ("trace", "policy", "command"),
    [
        (
            EXAMPLE,
            {"name": "fair_share", "window": "1d"},
            ["policy.window=1d", "policy=fair_share"],
        ),
        (EXAMPLE, lambda job, view: job.gpus, None),
        (pd.DataFrame(SCATTERED), "fifo", None),
    ],
)
def test_a_run_has_a_command_only_if_it_can_be_typed(trace, policy, command):
    assert sim.simulate(trace, policy).info["command"] == (
        command and ["run", str(trace), *command]
    )


@pytest.mark.slow
def test_the_page_of_three_jobs_says_what_is_evident(tmp_path):
    replay(SCATTERED, nodes=2, out=tmp_path)
    text = text_in(page_in(tmp_path))
    for words in (
        "the average job waits 20 min, and the longest wait is 1 h.",
        "For 100% of the queued GPU time, there were enough GPUs, but scattered",
        "longest for jobs of team language (1 h)",
        "1 hour 1.0 1 h 7 pretrain language 6 GPUs 7 GPUs",  # the episode
        "1 eval-2 speech 4 2 h none",  # the job in its way
        "useful work 9 (56.2%) idle 7 (43.8%)",
        "No command is stored",
        "the teams' budgets",
    ):
        assert words in text
    assert not any(words in text for words in (*BEHAVIOUR, "Generated", "Who gains"))


def test_what_was_given_is_not_called_assumed(write):
    cluster = write("c.yaml", "node_groups: [{nodes: 2, gpus_per_node: 8}]")
    accounts = write("a.yaml", "{vision: {weight: 1}, speech: {weight: 1}, language: {weight: 1}}")
    jobs = pd.DataFrame(SCATTERED)
    for settings, assumed in (({}, True), ({"cluster": cluster, "accounts": accounts}, False)):
        sim.simulate(jobs, out=cluster.parent / "o", report=False, **settings)
        said = first_page.assumed(studies.reopen(cluster.parent / "o"))[-1]
        assert ("cluster's size" in said, "budgets" in said) == (assumed, assumed)


@pytest.mark.slow
def test_a_comparison_opens_with_who_pays_and_how_sure_that_is(tmp_path):
    jobs = [job("first", 0, HOUR, 8, "steady", priority=2)]
    jobs += [job("early", 600, HOUR, 8, "patient", priority=0)]
    jobs += [job("late", 1200, HOUR, 8, "urgent", priority=1)]
    settings = {"cluster": {"nodes": 1}, "assume": "nothing", "replicates": 3, "shake": "1s"}
    sim.compare(pd.DataFrame(jobs), ["fifo", "priority"], out=tmp_path, **settings)
    text = text_in(page_in(tmp_path))
    for words in (
        "Keep first come, first served for now, as this trace is too short to decide by",
        "Average wait 50 min 50 min no clear change",
        "The average wait for team patient rises from 50 min to 1.8 h.",
        "The average wait for team urgent falls from 1.7 h to 40 min.",
        "clearly longer for 1 of 3 teams",
        "too short to say anything of other periods",
        "timing alone: 3 copies of the trace, each with its submissions moved by up to 1 s",
        "does not replace a pilot",
    ):
        assert words in text


def test_a_difference_that_no_shaking_moves_has_no_margin():
    change = numbers.interval("wait_mean_s", np.float64(-HOUR), np.float64(0), change=True)
    assert change == "−1.0 ± 0 h"


@pytest.mark.slow
def test_nothing_is_made_up_about_recorded_history(tmp_path):
    settings = {"cluster": {"nodes": 2}, "replicates": 2, "out": tmp_path}
    sim.compare(recorded_jobs(), ["recorded", "fifo"], **settings)
    text, figures = text_in(page := page_in(tmp_path)), figure_texts(page)
    assert {alt.split()[1] for alt, texts in figures.items() if "recorded" not in texts} == {
        *("in", "and", "shares", "team")  # changes, fragmentation, GPU-hours and nodes
    }
    assert not any("Change in work lost" in texts for texts in figures.values())
    for row in (
        "Goodput",
        "Fragmentation",
        "Queued for protection",
        "Preemptions",
        "Lost GPU-hours",
    ):
        assert f"{row} n/a" in text
    assert re.search(r"vision recorded \S+ \S+ \S+ n/a n/a", text)  # borrowed and lost
    assert ("episodes under fifo" in text, "episodes under recorded" in text) == (True, False)
    assert "It leaves out recorded" in text

    run = sim.simulate(recorded_jobs(), "recorded", cluster={"nodes": 2}, out=tmp_path)
    assert not re.search(
        r"Why jobs waited|Node by node|useful work|\bnan\b", text_in(page_in(tmp_path))
    )
    with pytest.raises(sim.InputError, match="does not say"):
        sim.figures.nodes(run)


@pytest.mark.slow
def test_repairs_sessions_gaming_and_throughput_show_only_when_they_are_on(schedsim, tmp_path):
    common = ("trace.gpus=32", "trace.users=12", "trace.span=5d", "out=o", "tables=true")
    on = (
        "outages.drains_per_node_day=1",
        "interactive.share=0.4",
        "gaming.inflate=0.4",
        "backlog=2",
    )
    out = schedsim("run", *common, *(f"assume.{key}" for key in on)).out
    text = text_in(page_in(tmp_path / "o"))
    assert [words for words in BEHAVIOUR if words not in out or words not in text] == []
    assert all(words in text for words in ("Generated workload", "idle holding", "communication"))
    pd.DataFrame(SCATTERED).to_csv("batch.csv")
    out = schedsim("run", "batch.csv", "report=false", "tables=true").out
    assert "Mean wait" in out
    assert not any(words in out for words in (*BEHAVIOUR, "burst"))


@pytest.mark.parametrize(
    ("jobs", "settings"),
    [([job("a", 0, 0, 1)], {}), ([job("huge", 0, 9, 99)], {}), (EXAMPLE, {"until": "1s"})],
    ids=["one job of no length", "all rejected", "stopped at once"],
)
def test_degenerate_runs_have_a_page(tmp_path, jobs, settings):
    replay(jobs, out=tmp_path, **settings)
    assert not re.search(r"\b(nan|inf|None)\b", text_in(page_in(tmp_path)))


def test_where_nothing_waits_every_cause_of_waiting_is_listed_without_a_value(tmp_path):
    replay([job("a", 0, 60, 1)], out=tmp_path)
    text = text_in(page_in(tmp_path))
    assert "No measured job waited." in text
    assert "Why jobs waited Each queued second has one cause" in text
    assert all(f"{cause} n/a n/a" in text for cause in CAUSES)


@pytest.mark.slow
def test_with_many_teams_figures_show_the_largest_and_tables_all(tmp_path):
    jobs = [row for n in range(30) for row in many(f"{n}-", 1, n, 60 + n, 4, f"team{n:02d}")]
    replay(jobs, out=tmp_path)
    page = page_in(tmp_path)
    drawn = figure_texts(page)["The median, p90, p99 and mean wait by team"]
    assert ("team29" in drawn, "team00" in drawn) == (True, False)
    assert all(words in text_in(page) for words in ("20 of 30 teams", "team00"))
