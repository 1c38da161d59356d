"""The verdicts of `check`, as sentences, a table, Markdown and JUnit XML."""

import math
import re
from collections.abc import Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import pandas as pd

from sim.analysis.objectives import Verdict
from sim.io.files import has_mark
from sim.model.text import printable
from sim.model.units import counted
from sim.report.numbers import exact
from sim.store.staging import Layout

SUMMARY_FILE, JUNIT_FILE = "summary.md", "junit.xml"
_MARKS = {SUMMARY_FILE: "## schedsim check", JUNIT_FILE: 'name="schedsim check"'}
LAYOUT = Layout(
    list(_MARKS), lambda out: [out / n for n, mark in _MARKS.items() if has_mark(out / n, mark)]
)


def headline(verdicts: Sequence[Verdict]) -> str:
    failed = sum(not verdict.passed for verdict in verdicts)
    if failed:
        return f"Failed: {failed:,} of {counted(len(verdicts), 'check')}."
    better = sum(verdict.status == "better" for verdict in verdicts)
    hint = f" {counted(better, 'metric')} improved; update=true would hold the gain."
    return f"Passed: {counted(len(verdicts), 'check')}.{hint if better else ''}"


def sentence(verdict: Verdict) -> str:
    start = f"{verdict.scenario}: {verdict.check}"
    if verdict.detail:
        return f"{start}: {verdict.detail.splitlines()[0]}"
    excess = exact(verdict.metric, abs(verdict.excess), change=True).lstrip("+")
    old, new = (_both(verdict.metric, value) for value in (verdict.old, verdict.new))
    if verdict.status == "limit":
        return f"{start} does not hold: it is {new}, which misses by {excess}."
    moved = f"{start} is {verdict.status}: from {old} to {new}"
    margin = f", which is {excess} beyond the tolerance of {_tolerance(verdict)}"
    return f"{moved}{margin if verdict.status == 'worse' else ''}."


def _both(metric: str, value: float) -> str:
    """The value as the baseline file has it and, if that differs, in a unit for people."""
    plain, human = f"{value:.6g}", exact(metric, value)
    return plain if human.removesuffix(" s").replace(",", "") == plain else f"{plain} ({human})"


def _tolerance(verdict: Verdict) -> str:
    return exact(verdict.metric, verdict.allowed, change=True).lstrip("+")


def table(verdicts: Sequence[Verdict]) -> pd.DataFrame:
    """A table of text. A limit has no old value, and its bound is in its name."""
    rows = []
    for verdict in verdicts:
        show, change = partial(exact, verdict.metric), verdict.new - verdict.old
        compared = not math.isnan(change)
        rows.append(
            {
                "Baseline": "" if math.isnan(verdict.old) else show(verdict.old),
                "Now": show(verdict.new) if verdict.metric else "",
                "Change": show(change, change=True) if compared else "",
                "Tolerance": _tolerance(verdict) if compared else "",
                "Verdict": _word(verdict),
            }
        )
    return pd.DataFrame(rows, pd.Index([verdict.check for verdict in verdicts], name="Check"))


def _word(verdict: Verdict) -> str:
    return "FAILED" if not verdict.passed else "accepted" if verdict.detail else verdict.status


def by_scenario(verdicts: Sequence[Verdict]) -> dict[str, list[Verdict]]:
    return {name: list(own) for name, own in groupby(verdicts, lambda verdict: verdict.scenario)}


def findings(verdicts: Sequence[Verdict]) -> list[Verdict]:
    """The changes that were accepted, and then the failures."""
    accepted = [verdict for verdict in verdicts if verdict.passed and verdict.detail]
    return [*accepted, *(verdict for verdict in verdicts if not verdict.passed)]


def markdown(verdicts: Sequence[Verdict], gaps: Sequence[str] = ()) -> str:
    lines = [_MARKS[SUMMARY_FILE], "", f"**{headline(verdicts)}**", ""]
    lines += [f"- {_escaped(sentence(verdict))}" for verdict in findings(verdicts)]
    lines += [f"- Warning: {_escaped(text)}" for text in gaps]
    for name, own in by_scenario(verdicts).items():
        cells = table(own).reset_index()
        lines += ["", f"### {_escaped(name)}", "", _row(cells.columns), "|---" + "|--:" * 5 + "|"]
        lines += [_row(row).replace("| FAILED |", "| **FAILED** |") for row in cells.to_numpy()]
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)) + "\n"


def _row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(map(_escaped, cells))} |"


def _escaped(text: str) -> str:
    """Escape Markdown. An underscore within a word is not markup, so metrics keep their names."""
    return re.sub(r"[\\`*\[\]<>|&~$@]|(?<!\w)_|_(?!\w)", r"\\\g<0>", printable(text))


def junit(verdicts: Sequence[Verdict]) -> str:
    def counts(some: Sequence[Verdict]) -> dict[str, str]:
        failures = sum(not verdict.passed for verdict in some)
        return {"tests": str(len(some)), "failures": str(failures), "errors": "0"}

    root = Element("testsuites", counts(verdicts), name="schedsim check")
    for scenario, own in by_scenario(verdicts).items():
        name = printable(scenario)
        suite = SubElement(root, "testsuite", counts(own), name=name)
        for verdict in own:
            case = SubElement(suite, "testcase", classname=name, name=printable(verdict.check))
            if not verdict.passed:
                text = printable(sentence(verdict))
                SubElement(case, "failure", type=verdict.status, message=text).text = text
            elif verdict.detail:
                SubElement(case, "system-out").text = printable(sentence(verdict))
    indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + tostring(root, "unicode") + "\n"


def write(verdicts: Sequence[Verdict], gaps: Sequence[str], stage: Path) -> None:
    (stage / SUMMARY_FILE).write_text(markdown(verdicts, gaps), encoding="utf-8")
    (stage / JUNIT_FILE).write_text(junit(verdicts), encoding="utf-8")
