"""The headline table and sentences, for the page and for the terminal."""

import re
from collections.abc import Mapping, Sequence

import pandas as pd

from sim.analysis import intervals, timeline
from sim.analysis.metrics import named
from sim.model.errors import some_of
from sim.model.text import listed
from sim.model.units import counted, human_time
from sim.report import certainty, numbers
from sim.report.comparison import Comparison
from sim.store.study import ALL, TIMING, Study

_MOST_NAMED = 4


def metric_tables(found: Comparison, wanted: Sequence[str]) -> list[pd.DataFrame]:
    """Text tables of the cells' means and of their differences; for two cells, side by side.

    A metric is left out if it is 0 in every cell, or unknown in every cell.
    """
    cells = found.cells
    means = pd.DataFrame(
        [[found.mean(cell, (ALL, ALL, name)) for cell in cells] for name in wanted],
        list(wanted),
        cells,
    )
    is_idle = (
        (means.abs() < 1e-9).all(axis=1) & (means.index != "wait_mean_s")
    ) | means.isna().all(axis=1)
    means = means[~is_idle]
    names, titles = list(means.index), [named(name).title for name in means.index]
    columns = {
        cell: [numbers.shown(name)(own[name]) for name in names] for cell, own in means.items()
    }
    levels, changes = (pd.DataFrame(own, titles) for own in (columns, _differences(found, names)))
    return [levels.join(changes)] if len(cells) <= 2 else [levels, changes]


def _differences(found: Comparison, names: list[str]) -> dict[str, list[str]]:
    """A column for each cell less the baseline, with intervals; none without intervals."""
    if not names or not certainty.has_intervals(found.study):
        return {}
    totals, usual = found.changes[found.changes.by == ALL], found.study.basis.interval
    return {
        f"{cell} − {found.baseline}": [
            numbers.difference(row.Index, row.before, row.difference, row.margin)
            + " (timing only)" * (row.interval == TIMING != usual)
            for row in own.set_index("metric").reindex(names).itertuples()
        ]
        for cell, own in totals.groupby("cell", sort=False)
    }


def key_to_names(found: Comparison) -> str:
    """Tie the labels, which the details and the commands use, to the first page's names."""
    each = [f"{cell} is {found.name(cell)}" for cell in found.cells if found.name(cell) != cell]
    return f"Here {listed(each)}." if each else ""


def subject(study: Study) -> str:
    """What was replayed on what."""
    first, runs = study.first, study.runs
    trace, warmup_s = first.info["trace"], first.info["warmup_s"]
    capped_parts = 0 if len(first.gaming) else int(first.jobs.part_of.notna().sum())
    what = counted(len(first.jobs) - capped_parts, "job")
    measured = (
        f"The {first.metrics['jobs_measured']:,} submitted after a warm-up of "
        f"{human_time(warmup_s)} are measured."
        if warmup_s
        else "There is no warm-up."
    )
    start, end = timeline.measured_span(first)
    span = f"Shares of capacity cover {human_time(end - start)}"
    arrives_then = (first.jobs.submit == end).any() and end == timeline.last_arrival(first)
    span += ", up to the last arrival." if arrives_then else "."
    alike = study.results.jobs_read.nunique() == 1
    alike &= len({run.info["trace"]["name"] for run in runs.values()}) == 1
    if study.kind == "sweep":
        alike &= all(key.startswith(("policy", "placement", "limits")) for key in study.varied_keys)
    sizes = dict.fromkeys(map(timeline.capacity, runs.values() if alike else [first]))
    gpus = " or ".join(f"{size:,}" for size in sizes)
    where = "" if alike else f"In the first replay of {first.info['policy']}: "
    return f"{where}{what} from {trace['name']}, on {gpus} GPUs. {measured} {span}"


def once_each(by_label: Mapping[str, list[str]]) -> list[str]:
    """Each sentence once, in order. One that only some runs have is marked with their labels."""
    holders: dict[str, list[str]] = {}
    for label, sentences in by_label.items():
        for sentence in dict.fromkeys(sentences):
            holders.setdefault(sentence, []).append(label)
    return [
        sentence if len(labels) == len(by_label) else f"{', '.join(labels)}: {sentence}"
        for sentence, labels in holders.items()
    ]


def _merged(sentences: list[str], labels: list[str]) -> list[str]:
    """Join the warnings that begin and end alike under several labels into one."""
    pattern = rf"({'|'.join(map(re.escape, labels))}): ([^:.]+): (.*?)\.( [A-Z].*)?"
    found: dict[tuple[str, str], dict[str, str]] = {}
    for sentence in sentences:
        if match := re.fullmatch(pattern, sentence):
            label, head, own, tail = match.groups("")
            found.setdefault((head, tail), {})[sentence] = f"Under {label}, {own}."
        else:
            found[sentence, ""] = {sentence: ""}
    merged: list[str] = []
    for (head, tail), parts in found.items():
        details = list(parts.values())
        if len(details) == len(labels) > 2:
            details[1:] = [f"The other {len(labels) - 1} have the same trouble."]
        merged += [f"{head}. {' '.join(details)}{tail}"] if len(parts) > 1 else list(parts)
    return merged


def _condensed(by_label: Mapping[str, list[str]]) -> list[str]:
    """Shorten the cells' warnings. Among many cells, one example stands for all of its kind."""
    if len(by_label) <= _MOST_NAMED:
        return _merged(once_each(by_label), list(by_label))
    kinds: dict[str, dict[str, str]] = {}
    for label, sentences in by_label.items():
        for sentence in sentences:
            kind = re.sub(r"\(.*?\)|[\d,.]+( (s|min|h|d|jobs?)\b)?|grows|shrinks", "", sentence)
            kinds.setdefault(kind, {}).setdefault(label, sentence)
    found = []
    for holders in kinds.values():
        label, sentence = next(iter(holders.items()))
        if len(holders) == len(by_label) and len(set(holders.values())) == 1:
            found.append(sentence)
        else:
            others = f" (and {counted(len(holders) - 1, 'other cell')} likewise)"
            found.append(f"{label}{others if len(holders) > 1 else ''}: {sentence}")
    return found


def failures(study: Study) -> list[str]:
    found = [
        f"{label} failed, and is left out. {why.splitlines()[0]}"
        for label, why in study.failures.items()
    ]
    if study.kind == "compare" and found and study.results.cell.nunique() > 1:
        found.append(f"The baseline is the first cell that finished, {study.results.cell.iloc[0]}.")
    return found


def warnings(study: Study) -> list[str]:
    results = study.results
    found = {label: list(own) for label, own in study.warnings.items()}
    for label, rows in results.groupby("cell", sort=False):
        if len(rows) > 1 and (hit := int((rows.jobs_abandoned > 0).sum())):
            found[label].append(f"Jobs were abandoned in {hit} of {len(rows)} replicates.")
    measured = intervals.by_replicate(results, "jobs_measured")
    unlike = measured[measured.nunique(axis=1) > 1]
    general = list(study.general_warnings)
    if len(unlike):
        counts = unlike.iloc[0]
        counts = counts if len(counts) <= _MOST_NAMED else counts.drop_duplicates()
        each = some_of((f"{count:,.0f} under {label}" for label, count in counts.items()), 4)
        general.append(f"The waits are not of the same jobs, so compare them with care: {each}.")
    return [*general, *_condensed(found)]
