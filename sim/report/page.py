"""The self-contained HTML report: what every kind of page has, around that kind's own content."""

import re
import shlex
from functools import cache

import jinja2
import yaml

from sim.report import replay_page, summary, summary_text, sweep_page, validation_page
from sim.report.report_data import ReportData
from sim.store.run import Run
from sim.store.study import NO_PART_IN_A_PAGE, Study

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
"""Characters that show nothing, or that would turn the text after a name around."""
_BETWEEN = re.compile(r"(?<=\d) (?=(s|min|h|d|pt|GPUs?)\b)|(?<=[±→]) ")
"""Spaces at which a line should not break."""


def render(study: Study) -> str:
    if study.kind == "validate":
        return _framed(study, "validation.html", **validation_page.content(study))
    is_sweep, report = study.kind == "sweep", ReportData.of(study)
    return _framed(
        study,
        "sweep.html" if is_sweep else "replay.html",
        colours=report.colours,
        paragraphs=summary_text.paragraphs(study, report),
        **replay_page.content(study, report),
        **(sweep_page.content(study) if is_sweep else {}),
    )


def _framed(study: Study, name: str, **content: object) -> str:
    template = _environment().get_template(name)
    return template.render(
        labels=list(study.runs),
        generated=study.first.info["trace"]["generated"],
        version=study.first.info["version"],
        subject=summary.subject(study),
        replicates=study.replicates,
        warnings=summary_text.warnings(study),
        assumptions=_assumptions(study.runs),
        command=study.command and shlex.join(["schedsim", *study.command]),
        digests=study.first.info["digests"],
        configs={label: _keys(run) for label, run in study.runs.items()},
        **content,
    )


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sim.report"),
        autoescape=True,
        finalize=_typeset,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["unbroken"] = lambda text: _BETWEEN.sub("\xa0", text)
    return environment


def _typeset(value: object) -> object:
    """Replace control characters in each piece of text on its way into a page."""
    if type(value) is not str or value.startswith("data:"):
        return value
    return _CONTROLS.sub("\ufffd", value)


def _keys(run: Run) -> str:
    shown = {key: value for key, value in run.config.items() if key not in NO_PART_IN_A_PAGE}
    return yaml.safe_dump(shown, sort_keys=False, allow_unicode=True)


def _assumptions(runs: summary.Runs) -> list[tuple[str, str]]:
    names = dict.fromkeys(note["key"] for run in runs.values() for note in run.info["assumptions"])
    return [
        (key, sentence)
        for key in names
        for sentence in summary.once_each(
            {
                label: [note["text"] for note in run.info["assumptions"] if note["key"] == key]
                for label, run in runs.items()
            }
        )
    ]
