"""A varied key as the objective."""

import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sim
from sim.analysis import search
from sim.analysis.objectives import parse_limits
from sim.analysis.search import Standing
from sim.store.study import Tables
from tests.report.pages import figure_texts, first_page_in, page_in
from tests.support import HOUR, ROOT, job, many, plain_keys

pytestmark = pytest.mark.filterwarnings("ignore::sim.ReplayWarning")

BURST = pd.DataFrame(many("j", 12, 0, HOUR, 8))
"""On n nodes, the last of these waits for ceil(12 / n) - 1 hours."""
NODES = "cluster.add.nodes"


def searched(grid, require="wait_max_s<90m", objective=f"min:{NODES}", jobs=BURST, **keys):
    keys = plain_keys(**{"replicates": 1} | keys)
    policy = None if "policy" in grid else "fifo"
    table = sim.sweep(jobs, grid, policy, objective=objective, require=require, **keys)
    return table, table.attrs["recommendation"]


@given(st.lists(st.sampled_from(Standing), min_size=1, max_size=200).map(sorted))
def test_bisection_finds_what_replaying_everything_would(truth):
    seen = {}
    while wanted := search.next_to_try(seen, len(truth)):
        seen |= {at: truth[at] for at in wanted}
    firsts = [next((at for at, own in enumerate(truth) if own >= n), None) for n in (1, 2, 3)]
    assert list(search.bounds(seen)) == firsts
    assert len(seen) <= 3 + 3 * len(truth).bit_length()


@pytest.mark.parametrize(("limit", "order"), [("jobs_read<10", 1), ("jobs_read>10", -1)])
def test_a_cells_standing_goes_by_its_interval(limit, order):
    means = {"a": 20, "b": 11, "c": 9, "d": 0}
    rows = [(cell, n, mean + n - 1) for cell, mean in means.items() for n in range(3)]
    tables = Tables(pd.DataFrame(rows, columns=["cell", "replicate", "jobs_read"]), None)
    found = search.standings(tables, parse_limits("require", limit))
    assert list(found.values()) == list(Standing)[::order]


def test_a_limit_on_each_team_is_drawn_for_each_cells_worst():
    rows = [("a", "x", 1), ("a", "y", 5), ("b", "x", 7), ("b", "y", 2), ("c", "x", 3)]
    groups = pd.DataFrame(rows, columns=["cell", "group", "jobs"]).assign(by="team", replicate=0)
    tables = Tables(groups[["cell", "replicate"]].drop_duplicates(), groups)
    most, least = parse_limits("require", "jobs[team=*]<9,jobs[team=*]>0")
    assert most.nearest(tables)["mean"].tolist() == [5, 7, 3]
    assert least.nearest(tables)["mean"].tolist() == [1, 2, 3]


@pytest.mark.slow
def test_the_least_count_is_found_without_replaying_the_range():
    table, chosen = searched({NODES: range(24)}, price=2, cluster={"add": {"price": 100}})
    (answer,) = chosen["search"]["answers"]
    assert (chosen["cell"], chosen["confirmed"]) == (f"fifo {NODES}=5", True)
    assert {4, 5} <= set(answer["tried"])
    assert len(answer["tried"]) <= 7
    assert (answer["node_price"], answer["node_year_price"]) == (100, 2 * 8 * 8760)
    assert set(table[table[NODES] == 0].policy) == {"fifo", "easy", "fair_share"}


@pytest.mark.slow
def test_the_most_demand_is_found_for_each_cluster():
    grid = {"trace.demand": [1, 2, 3, 4, 5], "cluster.nodes": [12, 24]}
    _, chosen = searched(grid, objective="max:trace.demand")
    assert [own["value"] for own in chosen["search"]["answers"]] == [2, 4]
    assert chosen["cell"] == "fifo cluster.nodes=24 trace.demand=4"


@pytest.mark.slow
def test_less_work_does_not_win_and_seeds_are_samples():
    grid = {"trace.demand": [2, 1], NODES: [5, 11], "seed": [0, 1]}
    _, chosen = searched(grid)
    assert [own["value"] for own in chosen["search"]["answers"]] == [11, 5]
    assert chosen["cell"] == f"fifo trace.demand=2 {NODES}=11 seed=0"


@pytest.fixture
def command(schedsim, write):
    def command(jobs, *keys):
        trace = write("jobs.csv", pd.DataFrame(jobs).to_csv(index=False))
        usual = (
            "cluster.nodes=1",
            "assume=nothing",
            "replicates=1",
            "workers=1",
            "out=o",
            "warmup=0s",
        )
        done = schedsim("sweep", trace, *usual, f"objective=min:{NODES}", "report=false", *keys)
        return done._replace(out=" ".join(done.out.split()))

    return command


@pytest.mark.slow
@pytest.mark.parametrize(
    ("limit", "words"),
    [
        ("wait_max_s<1s", "no number of added nodes that was tried, from 0 to 4, keeps"),
        ("wait_max_s<1d", "already holds with no added nodes"),
    ],
)
def test_the_ends_of_the_range(command, limit, words):
    done = command(BURST, "policy=easy", f"{NODES}=0,4", f"require={limit}")
    assert (done.status, words in done.out) == (0, True)


@pytest.mark.slow
def test_a_site_that_keeps_the_limits_buys_nothing_wherever_the_range_starts():
    keys = {"objective": f"min:{NODES}", "require": "wait_mean_s<1h", "replicates": 1}
    site, add = ROOT / "traces" / "example_site", {"add": {"like": "gpu1"}}
    table = sim.sweep(site, {NODES: [1, 2]}, "fifo", cluster=add, **keys)
    assert table.attrs["recommendation"]["cell"] == "fair_tree"
    assert set(table[table[NODES] == 0].policy) == {"easy", "fair_share"}


@pytest.mark.slow
def test_a_count_that_wins_by_rejecting_jobs_is_exposed(command):
    jobs = [job("small", 0, HOUR, 8), *many("wide", 3, 0, HOUR, 16)]
    out = command(jobs, "policy=fifo", f"{NODES}=0,1,2", "require=wait_max_s<1m").out
    assert f"not monotonic: {NODES}=0 keeps the limits, but 1 or 2 does not" in out
    assert "the number of jobs that can never run is 3, which flatters the waits" in out


@pytest.mark.slow
def test_a_cell_that_fails_counts_as_a_miss(command):
    jobs = [job(name, 0, HOUR, 8, name) for name in "abc"]
    done = command(jobs, "policy=partition", f"{NODES}=range(0,5)", "require=wait_max_s<1m")
    assert "takes 2 added nodes" in done.out
    assert f"count as missing the limits: {NODES}=0, 1" in done.out


@pytest.mark.slow
def test_the_page_sets_a_policy_beside_the_purchase_and_is_rebuilt(command, schedsim, tmp_path):
    jobs = [job("a", 0, HOUR, 4), job("b", 200, HOUR, 8), job("c", 400, 60, 1)]
    keys = ("policy=fifo", f"{NODES}=range(0,9)", "cluster.add.price=1000", "report=true")
    command(jobs, *keys, "require=wait_p50_s<1m")
    page, text = page_in(tmp_path / "o"), first_page_in(tmp_path / "o")
    assert "takes 1 added node; EASY backfilling may get there with no added nodes." in text
    assert "1,000" in text
    curve = next(texts for alt, texts in figure_texts(page).items() if NODES in alt)
    assert {NODES, "The limit", "EASY backfilling"} <= set(curve)
    (tmp_path / "o" / "report.html").unlink()
    assert schedsim("report", "o").status == 0
    assert page_in(tmp_path / "o") == page
    stored = json.loads((tmp_path / "o" / "recommendation.json").read_text(encoding="utf-8"))
    assert stored["search"]["answers"][0]["value"] == 1


@pytest.mark.parametrize(
    ("grid", "keys", "words"),
    [
        ({"cluster.nodes": [1, 2]}, {}, f"needs {NODES} to have several values"),
        ({NODES: [0, 1]}, {"require": None}, "needs limits to keep"),
        ({NODES: [0, 1]}, {"objective": NODES}, "Say which way"),
        ({"cluster.gpu": ["a100", "h100"]}, {"objective": "min:cluster.gpu"}, "a100 is neither"),
    ],
)
def test_a_search_that_makes_no_sense_is_refused(grid, keys, words):
    with pytest.raises(sim.InputError, match=words):
        searched(grid, **keys)
