"""Writes the study's page from page.md.jinja, and its findings into the project's README."""

from functools import partial
from pathlib import Path

import jinja2

from reports import pages
from reports.study import results, tables, wording
from reports.study.experiments import LAB, TACTICS

_HERE = Path(__file__).parent


def texts() -> dict[Path, str]:
    """Each file, as the results have it."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals |= vars(wording) | {"tables": tables, "rows": results.rows}
    environment.globals |= {"LAB": LAB, "TACTICS": TACTICS}
    environment.globals |= {"one": results.one, "result": partial(results.one, "policies")}
    page = environment.get_template("page.md.jinja").module
    readme = _HERE.parents[1] / "README.md"
    findings = {"findings": vars(page)["findings"].strip()}
    return {_HERE.parent / "README.md": str(page), readme: pages.filled(readme, findings)}
