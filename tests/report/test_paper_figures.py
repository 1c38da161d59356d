"""Figures for a paper: legible in one column, with TrueType fonts, and true to their tables."""

from io import BytesIO
from itertools import combinations

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.text import Text

import sim
from sim import figures
from tests.support import job, plain_keys, replay

pytestmark = pytest.mark.filterwarnings("ignore::sim.ReplayWarning")
OF_RESULTS = ("differences", "heat_map", "means")
OF_RUNS = [name for name in figures.__all__ if name not in OF_RESULTS]
LAB = {"gpus": 32, "users": 12, "span": "2d"}


def faults(figure):
    """The texts that are drawn too small, beyond the figure's edge, or over another."""
    drawn, draw = [], Text.draw
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Text, "draw", lambda text, to: (drawn.append(text), draw(text, to)))
        figure.canvas.draw()
    texts = [text for text in dict.fromkeys(drawn) if text.get_visible() and text.get_text()]
    boxes = {text: text.get_window_extent().padded(-0.5) for text in texts}
    assert boxes
    found = [f"small: {text}" for text in texts if text.get_fontsize() < 7]
    for text, box in boxes.items():
        if not all(figure.bbox.contains(*corner) for corner in box.corners()):
            found.append(f"clipped: {text}")
    return found + [f"{a} on {b}" for a, b in combinations(texts, 2) if boxes[a].overlaps(boxes[b])]


@pytest.fixture(scope="module")
def run():
    return replay([job("a", 0, 100, 8), job("b", 0, 100, 8), job("c", 0, 900, 8)], until="300s")


@pytest.fixture(scope="module")
def swept():
    grid = {"policy": {"strict": "fifo", "brief": "fair_share"}, "policy.window": ["1d", "1h"]}
    jobs = pd.DataFrame([job(f"j{n}", 90 * n, 400, 1 + n % 8, "ab"[n % 2]) for n in range(12)])
    return sim.sweep(jobs, grid, objective="wait_mean_s", **plain_keys(replicates=2))


@pytest.fixture(scope="module")
def dozen():
    runs = [sim.simulate(LAB, policy, warmup=0) for policy in ("fifo", "fair_share")]
    return {f"policy {n}" + " with a long label" * (n == 1): runs[n % 2] for n in range(12)}


@pytest.mark.slow
@pytest.mark.parametrize("name", OF_RUNS)
def test_a_dozen_runs_are_legible_in_a_column_of_one_page(dozen, name):
    figure = getattr(figures, name)(dozen)
    assert (figure.get_figwidth(), figure.get_figheight() < 9.5, faults(figure)) == (3.3, True, [])


@pytest.mark.parametrize("name", OF_RESULTS)
@pytest.mark.slow
def test_figures_of_results_are_legible_whatever_the_users_settings(swept, name):
    with matplotlib.rc_context({"font.size": 20, "xtick.labelsize": 4, "figure.autolayout": True}):
        assert faults(getattr(figures, name)(swept)) == []


def test_a_dozen_lines_differ_without_colour(run):
    lines = figures.completion_times({str(n): run for n in range(12)}).axes[0].lines
    assert len({line.get_marker() for line in lines}) == 12
    with pytest.raises(sim.InputError, match="up to 12 runs"):
        figures.waits({str(n): run for n in range(13)})


def test_a_pdf_embeds_truetype_and_leaves_the_users_settings_alone(run):
    before, file = dict(matplotlib.rcParams), BytesIO()
    figure = figures.waits(run)
    figure.savefig(file, format="pdf")
    assert (b"/FontFile2" in file.getvalue(), b"/Type3" in file.getvalue()) == (True, False)
    assert dict(matplotlib.rcParams) == before
    with pytest.warns(sim.ReplayWarning, match="Type 3"), PdfPages(BytesIO()) as pages:
        pages.savefig(figure)


def test_the_curve_of_completion_times_stops_short_by_the_unfinished(run):
    times, shares = figures.completion_times(run).axes[0].lines[0].get_data()
    assert shares == pytest.approx((times >= 100) / 3 + (times >= 200) / 3)


def test_the_interval_plot_draws_the_paired_differences(swept):
    found = sim.differences(swept).query("metric == 'goodput'")
    _, bars, points = figures.differences(swept, "goodput").axes[0].collections
    assert points.get_offsets()[:, 0].tolist() == pytest.approx((100 * found.difference).tolist())
    assert np.array(bars.get_segments())[:, :, 0] == pytest.approx(
        100 * found[["low", "high"]].to_numpy()
    )


def test_the_heat_map_puts_each_cell_at_its_keys_and_spreads_one_that_lacks_a_key(swept):
    numbered = swept.assign(goodput=swept.cell.factorize()[0] / 10)
    axes = figures.heat_map(numbered, "goodput").axes[0]
    across, down = ([t.get_text() for t in a.get_ticklabels()] for a in (axes.xaxis, axes.yaxis))
    written = {
        (down[t.get_position()[1]], across[t.get_position()[0]]): t.get_text() for t in axes.texts
    }
    expected = {("strict", "1h"): "0.0%", ("strict", "1d"): "0.0%"}
    assert written == expected | {("brief", "1d"): "10.0%", ("brief", "1h"): "20.0%"}


@pytest.mark.slow
def test_each_trace_and_group_has_a_panel():
    traces = {"one": LAB, "two": LAB | {"users": 6}}
    table = sim.compare(
        traces=traces, policies=["fifo", "easy"], by="kind", **plain_keys(4, replicates=1)
    )
    titles = [axes.get_title("left") for axes in figures.differences(table).axes]
    assert titles == [f"{trace}, {kind}" for trace in traces for kind in ("batch", "interactive")]
    with pytest.raises(sim.InputError, match="of one trace"):
        figures.heat_map(table)


def test_figures_of_results_refuse_what_they_cannot_draw(swept, run):
    for draw, words in (
        (lambda: figures.means(run), "needs the table"),
        (lambda: figures.means(swept, "jct_mean"), "Did you mean jct_mean_s"),
        (lambda: figures.means(swept, "jct_mean_s[team=a]"), "by=team"),
        (lambda: figures.means(swept, width=1), "width"),
        (lambda: figures.differences(swept[swept.cell == "strict"]), "nothing to draw"),
        (lambda: figures.heat_map(swept, x="window"), "not a key that varies"),
    ):
        with pytest.raises(sim.InputError, match=words):
            draw()
