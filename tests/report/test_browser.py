"""Each kind of report, as Chromium shows it."""

import base64
import re

import pandas as pd
import pytest

import sim
from sim.cli.main import main
from tests.report.pages import HOSTILE, SCATTERED, recorded_jobs
from tests.support import EXAMPLE, HOUR, job, replay

pytestmark = pytest.mark.filterwarnings("ignore::sim.ReplayWarning")

_A4_PX = 680
_LAYOUT = """(() => {
  document.querySelectorAll("details").forEach((details) => { details.open = true; });
  const width = document.documentElement.clientWidth;
  const all = (query) => [...document.querySelectorAll(query)];
  const faults = all("img").filter((img) => !img.naturalWidth).map((img) => `broken ${img.alt}`);
  if (document.documentElement.scrollWidth > width) faults.push("the page is too wide");
  if (width > 600) {  // on a phone, a table scrolls within its box
    const cut = all(".scroll, pre").filter((box) => box.scrollWidth > box.clientWidth + 1);
    faults.push(...cut.map((box) => `cut off: ${box.textContent.trim().slice(0, 60)}`));
  }
  return faults;
})()"""
_LABELS = """[...document.images].flatMap((image) => {
  const bytes = Uint8Array.from(atob(image.src.split(",")[1]), (char) => char.charCodeAt(0));
  const file = new DOMParser().parseFromString(new TextDecoder().decode(bytes), "image/svg+xml");
  const svg = document.body.appendChild(file.documentElement), frame = svg.getBoundingClientRect();
  const outside = [...svg.querySelectorAll("text")].filter((text) => {
    const box = text.getBoundingClientRect();
    return Math.max(frame.left - box.left, box.right - frame.right, frame.top - box.top,
                    box.bottom - frame.bottom) > 1;
  });
  svg.remove();
  return outside.map((text) => `cut off in ${image.alt}: ${text.textContent}`);
})"""


def faults(browser, path):
    browser.open(path)
    found = []
    for width, media in ((1280, "screen"), (375, "screen"), (_A4_PX, "print")):
        browser.resize(width, media)
        found += [f"{fault} ({media}, {width})" for fault in browser.evaluate(_LAYOUT)]
    browser.resize(1280, media="")
    asked = [seen["request"]["url"] for seen in browser.seen("Network.requestWillBeSent")]
    found += [f"request {url}" for url in asked[1:] if not url.startswith("data:")]
    for event in ("Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded"):
        found += [f"error {seen}" for seen in browser.seen(event)]
    return found + browser.evaluate(_LABELS)


def many_teams(out):
    names = [*HOSTILE, "W" * 200, *(f"department-{n % 4}/research-group-{n}" for n in range(291))]
    jobs = [job(name, n, HOUR + 9 * n, 1 + n % 6, name) for n, name in enumerate(names)]
    replay(jobs, nodes=8, out=out)


def reacting_users(out):
    assume = {
        "outages": {"drains_per_node_day": 1, "failures_per_node_day": 0.3},
        "interactive": {"share": 0.4},
        "gaming": {"inflate": 0.4},
        "closed_loop": True,
    }
    sim.compare({"gpus": 32, "users": 12, "span": "2d"}, replicates=2, assume=assume, out=out)


def swept(out):
    grid = {"cluster.nodes": [2, 3], "policy.max_protection": ["0s", "8h"]}
    sim.sweep(EXAMPLE, grid, replicates=2, objective="wait_mean_s", out=out)


def validated(out):
    recorded_jobs().to_csv(trace := out.with_suffix(".csv"))
    keys = ["policy=fifo", "cluster.nodes=2", "replicates=1", "workers=1", f"out={out}"]
    assert main(["validate", str(trace), *keys]) == 0


KINDS = {
    "three jobs": lambda out: replay(SCATTERED, nodes=2, out=out),
    "300 teams": many_teams,
    "compare": reacting_users,
    "sweep": swept,
    "validate": validated,
}


@pytest.fixture(scope="module")
def page_of(tmp_path_factory):
    home = tmp_path_factory.mktemp("pages")

    def page_of(kind):
        if not (home / kind).exists():
            KINDS[kind](home / kind)
        return home / kind / "report.html"

    return page_of


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_a_report_has_no_errors_requests_or_overflow(browser, page_of, kind):
    assert faults(browser, page_of(kind)) == []
    assert browser.evaluate("document.images.length") >= 3
    assert browser.evaluate("document.links.length") >= 3  # so the script has run


def test_those_checks_find_each_fault(browser, write):
    svg = '<svg xmlns="http://www.w3.org/2000/svg" width="9"><text y="8">too long</text></svg>'
    image = f'<img src="data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}">'
    wide = '<div class="scroll" style="overflow: auto"><p style="width: 2000px">a</div>'
    page = f'<script src="absent.js"></script><script>oops()</script>{image}{wide}<hr width=2000>'
    found = " ".join(faults(browser, write("bad.html", page)))
    for fault in ("request file:", "oops", "page is too wide", "cut off: a", ": too long"):
        assert fault in found


def test_tables_sort_by_amount_and_filter_by_name(browser, page_of):
    browser.open(page := page_of("300 teams"))
    browser.evaluate("""
      all = (within, query) => [...within.querySelectorAll(query)];
      table = all(document, "#rest details").find((box) => /waits by team/.test(box.textContent));
      column = (n) => all(table, "tbody tr:not([hidden])").map((row) => row.cells[n].textContent);
      sortByMean = () => (table.querySelectorAll("button")[2].click(), column(2));
    """)
    at_first = browser.evaluate("column(0)")
    waits = pd.read_parquet(page.with_name("jobs.parquet")).set_index("account").wait
    assert set(at_first) == set(waits.index) > set(HOSTILE)
    down, up = (browser.evaluate("sortByMean()") for _ in range(2))
    seconds = [pd.Timedelta("".join(text.split())).total_seconds() for text in up]
    assert {text.split()[1] for text in up} >= {"s", "h"}
    assert seconds == sorted(seconds)
    assert down[0] == up[-1]
    assert browser.evaluate("sortByMean(), column(0)") == at_first
    typed = 'box = table.querySelector("input"), box.value = "GROUP-290", box.oninput(), column(0)'
    assert browser.evaluate(typed) == ["department-2/research-group-290"]


def printed_pages(browser):
    pdf = base64.b64decode(browser.call("Page.printToPDF")["data"])
    return len(re.findall(rb"/Type /Page\b", pdf))


@pytest.mark.parametrize("kind", ["300 teams", pytest.param("compare", marks=pytest.mark.slow)])
def test_the_first_page_prints_alone_on_one_sheet_until_the_rest_is_opened(browser, page_of, kind):
    browser.open(page_of(kind))
    assert printed_pages(browser) == 1
    browser.evaluate("rest.open = true")
    assert printed_pages(browser) > 3


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["300 teams", "compare"])
def test_a_teams_page_has_no_errors_requests_or_overflow(browser, page_of, kind):
    for page in page_of(kind).parent.glob("teams/[wl]*.html"):
        assert faults(browser, page) == []
    assert printed_pages(browser) == 1
    assert browser.evaluate("document.title").startswith("schedsim: team ")


def test_printing_the_details_unfolds_their_tables(browser, page_of):
    browser.open(page_of("three jobs"))
    browser.evaluate("rest.open = true")
    folded = 'document.querySelectorAll("details:not([open], .keys)").length'
    before = browser.evaluate(folded)
    browser.evaluate(f'addEventListener("beforeprint", () => {{ printed = {folded}; }})')
    browser.call("Page.printToPDF")
    assert (before > 0, browser.evaluate("printed"), browser.evaluate(folded)) == (True, 0, before)
