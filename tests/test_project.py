"""The package as users install it, and the docs and notebooks as they read them."""

import json
import re
import shlex
import shutil
from importlib import import_module

import nbformat
import pytest
from nbclient import NotebookClient

from reports import pages, reference
from sim.analysis import metrics
from sim.store.tables import SCHEMAS
from tests.support import EXAMPLE, ROOT, code_blocks, pip_install, python, replay

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("[a-z]*/*.md"), *pages.MANUAL.glob("*.md")])


def text_of(*names):
    return "\n".join((pages.MANUAL / name).read_text(encoding="utf-8") for name in names)


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_elsewhere_it_runs_with_its_configs_and_templates(tmp_path, source):
    if source == "wheel":
        python("-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT, cwd=tmp_path)
        (package,) = tmp_path.glob("*.whl")
    elif (ROOT / ".git").exists() and shutil.which("git"):
        package = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("this is not a git checkout")
    site = tmp_path / "site"
    pip_install(package, site)
    assert {path.name.partition("-")[0] for path in site.iterdir()} == {"sim", "schedsim", "bin"}
    where = python(
        "-c",
        "from sim.config.presets import *; print(CONFIG_DIR)",
        cwd=tmp_path,
        PYTHONPATH=str(site),
    )
    assert where.strip() == str(site / "sim" / "configs")
    python(site / "bin" / "schedsim", "run", EXAMPLE, "out=o", cwd=tmp_path, PYTHONPATH=str(site))
    assert (tmp_path / "o" / "report.html").stat().st_size > 10_000


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_notebooks_run(path):
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": path.parent}}).execute()
    assert any(cell.get("outputs") for cell in notebook.cells)


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_notebooks_start_no_subprocess(path):
    cells = nbformat.read(path, as_version=4).cells
    code = "\n".join(cell.source for cell in cells if cell.cell_type == "code")
    compile(code, path, "exec")  # `!` and `%%bash` are not Python
    assert re.findall(r"\b(?:subprocess|os|multiprocessing|get_ipython|workers)\b", code) == []


def test_every_column_and_metric_is_documented():
    run = replay(EXAMPLE)
    names = [*(column for schema in SCHEMAS.values() for column in schema), *run.info]
    assert [name for name in names if f"`{name}`" not in text_of("outputs.md")] == []
    assert [name for name in run.metrics if f"`{name}`" not in text_of("metrics.md")] == []


@pytest.mark.slow
def test_every_file_of_a_study_is_documented(schedsim, tmp_path):
    keys = (ROOT / "traces" / "example_sacct.txt", "replicates=1", "workers=1", "report=false")
    schedsim("compare", *keys, "policy=fifo,easy", "out=compare")
    schedsim("sweep", *keys, "policy=fifo,easy", "objective=wait_p90_s", "out=sweep")
    schedsim("validate", *keys, "policy=easy", "out=validate")
    names = set()
    for verb in ("compare", "sweep", "validate"):
        about = json.loads((tmp_path / verb / "comparison.json").read_text(encoding="utf-8"))
        names |= {*about, *about["files"]}
    assert {name for name in names if f"`{name}`" not in text_of("outputs.md")} == set()


@pytest.mark.parametrize("module", ["sim", "sim.figures", "sim.policies", "sim.testing"])
def test_every_public_name_is_documented(module):
    text = text_of("python.md", "reports.md", "writing-a-policy.md")
    names = import_module(module).__all__
    assert [name for name in names if not re.search(rf"`(sim\.)?{name}[`(.]", text)] == []


@pytest.mark.parametrize("page", reference.PAGES, ids=lambda page: page.name)
def test_the_reference_is_as_the_declarations_give_it(page):
    expected = pages.filled(page, reference.PAGES[page]())
    assert page.read_text(encoding="utf-8") == expected, "run make reference"


def test_every_metric_has_a_definition():
    assert [name for name, metric in metrics.BUILT_IN.items() if not metric.means] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    names = [page.relative_to(ROOT).as_posix() for page in ROOT.glob("docs/**/*.md")]
    assert [name for name in names if f"]({name})" not in readme] == []


def anchors(page):
    """As GitHub makes them from the headings."""
    prose = re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))
    headings = re.findall(r"(?m)^#+ (.+)", prose)
    return {re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    def leads_somewhere(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\((?!https?:)([^)]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not leads_somewhere(link)] == []


@pytest.mark.slow
def test_the_documented_commands_on_the_example_run(schedsim, tmp_path):
    shutil.copytree(ROOT / "traces", tmp_path / "traces")
    blocks = (
        block for page in PAGES if "writing" not in page.name for block in code_blocks(page, "sh")
    )
    lines = [line for block in blocks for line in block.replace("\\\n", "").splitlines()]
    commands = [
        shlex.split(line, comments=True)[1:] for line in lines if "traces/example.csv" in line
    ]
    assert len(commands) > 3
    for command in commands:
        assert schedsim(*command, "report=false").status == 0, command


def test_the_documented_predictions_run(schedsim):
    lines = [
        line for page in PAGES for block in code_blocks(page, "sh") for line in block.splitlines()
    ]
    commands = [
        line
        for line in lines
        if re.match(r"schedsim (collective|steptime) (?!.*\.(csv|yaml))", line)
    ]
    assert len(commands) > 3
    for command in commands:
        assert schedsim(*shlex.split(command, comments=True)[1:]).status == 0, command
