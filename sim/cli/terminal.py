"""Prints to the terminal: the progress bar, tables, and a study's summary."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext

import pandas as pd
from rich import box
from rich.console import Console
from rich.progress import Progress as ProgressBar
from rich.table import Table
from rich.text import Text

from sim.config.cell import Progress
from sim.model.text import printable
from sim.report import gains, summary, sweeps, topics
from sim.store.study import Study

_MAJOR_ASSUMPTIONS = ("cluster.nodes", "accounts.file", "accounts.unknown", "policy")
_MOST_ROWS = 30


@contextmanager
def progress_bar() -> Iterator[Progress]:
    bar = ProgressBar(console=Console(stderr=True), transient=True)
    task = bar.add_task("Replaying", total=1)
    with bar if bar.console.is_terminal else nullcontext():
        yield lambda share: bar.update(task, completed=share)


def show_study(study: Study, summarise: Callable[[Study], None] | None) -> None:
    show(summary.subject(study), "")
    if summarise:
        summarise(study)
    else:
        show(*(_sweep if study.kind == "sweep" else _comparison)(study), summary.certainty(study))
    notes = (note for run in study.runs.values() for note in run.info["assumptions"])
    show(*dict.fromkeys(note["text"] for note in notes if note["key"] in _MAJOR_ASSUMPTIONS))
    tell("warning: ", summary.warnings(study))
    tell("error: ", summary.failures(study))


def tell(prefix: str, sentences: Iterable[str]) -> None:
    for sentence in sentences:
        print(prefix + printable(sentence), file=sys.stderr)


def show(*parts: str | pd.DataFrame) -> None:
    """Print sentences, and tables of text."""
    console = Console(highlight=False, markup=False, emoji=False)
    if not console.is_terminal:
        console.width = 10_000
    for part in parts:
        if isinstance(part, str):
            console.print(printable(part))
        elif not part.empty:
            console.print(_table(part), "")


def _table(cells: pd.DataFrame) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    table.add_column(cells.index.name or "", no_wrap=not cells.index.name, overflow="fold")
    for label in cells.columns:
        table.add_column(Text(printable(label)), justify="right", overflow="fold")
    for row in cells.itertuples():
        table.add_row(*map(printable, row))
    return table


def _comparison(study: Study) -> Iterator[str | pd.DataFrame]:
    yield from summary.metric_tables(study.results, topics.headlines(study))
    for topic in topics.present(study):
        for table in summary.metric_tables(study.results, topic.metrics):
            yield table.rename_axis(topic.title)
    shifts = gains.shifts(study)
    for cell, own in shifts.items():
        yield f"Who gains and who pays, under {cell} against {study.results.cell.iloc[0]}:"
        yield ""
        for shift in own:
            if len(shifts) <= 2 or study.replicates == 1:
                yield shift.table(_MOST_ROWS).drop(columns=["Jobs", "Δ p90 wait"])
            if study.replicates > 1:
                yield from (shift.sentence(), "")
    if shifts:
        yield from gains.method(study)


def _sweep(study: Study) -> Iterator[str | pd.DataFrame]:
    cells = sweeps.cell_table(study)
    yield from (cells.head(_MOST_ROWS), sweeps.topic_table(study).head(_MOST_ROWS))
    if len(cells) > _MOST_ROWS:
        yield from (f"That is the first {_MOST_ROWS} of {len(cells):,} cells.", "")
    yield from (*sweeps.advice(study), "")
