"""The verdicts of `check`, as sentences, a table, Markdown and JUnit XML."""

import math
import re
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd

from sim.analysis.verdicts import Verdict
from sim.model.text import printable
from sim.model.units import counted
from sim.report.numbers import exact
from sim.store.staging import write_whole

SUMMARY_FILE, JUNIT_FILE = "summary.md", "junit.xml"


def headline(verdicts: Sequence[Verdict]) -> str:
    failed = sum(not one.passed for one in verdicts)
    if failed:
        return f"Failed: {failed:,} of {counted(len(verdicts), 'check')}."
    better = sum(one.status == "better" for one in verdicts)
    hint = f" {counted(better, 'metric')} improved; update=true would hold the gain."
    return f"Passed: {counted(len(verdicts), 'check')}.{hint if better else ''}"


def sentence(one: Verdict) -> str:
    start = f"{one.scenario}: {one.check}"
    if one.detail:
        return f"{start}: {one.detail.splitlines()[0]}"
    excess = exact(one.metric, abs(one.excess), change=True).lstrip("+")
    if one.status == "limit":
        return f"{start} does not hold: it is {_both(one, one.new)}, which misses by {excess}."
    moved = f"{start} is {one.status}: from {_both(one, one.old)} to {_both(one, one.new)}"
    margin = f", which is {excess} beyond the tolerance of {_tolerance(one)}"
    return f"{moved}{margin if one.status == 'worse' else ''}."


def _both(one: Verdict, value: float) -> str:
    """As the baseline has it, and in a unit for people."""
    plain, human = f"{value:.6g}", exact(one.metric, value)
    return plain if human.removesuffix(" s").replace(",", "") == plain else f"{plain} ({human})"


def _tolerance(one: Verdict) -> str:
    return exact(one.metric, one.allowed, change=True).lstrip("+")


def table(verdicts: Sequence[Verdict]) -> pd.DataFrame:
    """Text. A limit has no old value, and its bound is in its name."""
    rows = [
        {
            "Baseline": "" if math.isnan(one.old) else exact(one.metric, one.old),
            "Now": exact(one.metric, one.new) if one.metric else "",
            "Change": exact(one.metric, one.new - one.old, change=True) if compared else "",
            "Tolerance": _tolerance(one) if compared else "",
            "Verdict": one.status if one.passed else "FAILED",
        }
        for one in verdicts
        for compared in [not math.isnan(one.new - one.old)]
    ]
    return pd.DataFrame(rows, pd.Index([one.check for one in verdicts], name="Check"))


def by_scenario(verdicts: Sequence[Verdict]) -> dict[str, list[Verdict]]:
    return {name: list(own) for name, own in groupby(verdicts, lambda one: one.scenario)}


def markdown(verdicts: Sequence[Verdict]) -> str:
    lines = ["## schedsim check", "", f"**{headline(verdicts)}**", ""]
    lines += [f"- {_escaped(sentence(one))}" for one in verdicts if not one.passed]
    for name, own in by_scenario(verdicts).items():
        cells = table(own).reset_index()
        lines += ["", f"### {_escaped(name)}", "", _row(cells.columns), "|---" + "|--:" * 5 + "|"]
        lines += [_row(row).replace("| FAILED |", "| **FAILED** |") for row in cells.to_numpy()]
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)) + "\n"


def _row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(map(_escaped, cells))} |"


def _escaped(text: str) -> str:
    """An underscore within a word is not markup, so metrics keep their names."""
    return re.sub(r"[\\`*\[\]<>|&~$@]|(?<!\w)_|_(?!\w)", r"\\\g<0>", printable(text))


def junit(verdicts: Sequence[Verdict]) -> str:
    def counts(some: Sequence[Verdict]) -> dict[str, str]:
        failures = sum(not one.passed for one in some)
        return {"tests": str(len(some)), "failures": str(failures), "errors": "0"}

    root = ElementTree.Element("testsuites", counts(verdicts), name="schedsim check")
    for scenario, own in by_scenario(verdicts).items():
        name = printable(scenario)
        suite = ElementTree.SubElement(root, "testsuite", counts(own), name=name)
        for one in own:
            case = ElementTree.SubElement(
                suite, "testcase", classname=name, name=printable(one.check)
            )
            if not one.passed:
                text = printable(sentence(one))
                ElementTree.SubElement(case, "failure", type=one.status, message=text).text = text
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + ElementTree.tostring(root, "unicode") + "\n"


def write(verdicts: Sequence[Verdict], folder: Path) -> None:
    write_whole(folder / SUMMARY_FILE, markdown(verdicts))
    write_whole(folder / JUNIT_FILE, junit(verdicts))
