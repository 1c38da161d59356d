"""What a search along a key found, in sentences and tables, for the page and for the terminal."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from sim.analysis import objectives, search
from sim.analysis.objectives import Limit, Measure
from sim.analysis.search import Standing
from sim.config.search import ADDED_NODES
from sim.model.errors import some_of
from sim.model.text import listed
from sim.model.units import counted
from sim.report import certainty, first_page, inference, names, numbers
from sim.report.comparison import Comparison
from sim.store.study import TIMING, Answer, Recommendation, Search, Study

_NOUNS = {ADDED_NODES: "added node", "cluster.nodes": "node"}
_STANDINGS = {
    Standing.MISSES: "no",
    Standing.MAY_KEEP: "no, but may",
    Standing.KEEPS: "yes, but may not",
    Standing.SURELY_KEEPS: "yes",
}
_MOST_LIMITS = 3


def _parts(study: Study) -> tuple[Recommendation, Search]:
    assert study.recommendation
    assert study.search
    return study.recommendation, study.search


def limits_of(study: Study) -> list[Limit]:
    return objectives.parse_limits("require", _parts(study)[0].require)


def _is_least(study: Study) -> bool:
    return _parts(study)[0].objective.startswith("min:")


def amount(key: str, value: Any) -> str:
    """`3 added nodes`, or `trace.demand=1.2`."""
    if key not in _NOUNS:
        return f"{key}={value}"
    return counted(int(value), _NOUNS[key]) if int(value) else f"no {_NOUNS[key]}s"


def name_of(study: Study, answer: Answer) -> str:
    """What the answer's cells share, such as `EASY backfilling (trace.demand=1.2)`."""
    key = _parts(study)[1].key
    if not answer.cells:
        return " ".join(answer.setting.values())
    return without_key(study, answer.cells[0], key)


def without_key(study: Study, cell: str, key: str) -> str:
    part = f"{key.removeprefix('policy.')}={study.varied.get(cell, {}).get(key)}"
    name = names.of_cell(study, cell)
    return name.replace(f" ({part})", "").replace(f"({part} ", "(").replace(f" {part}", "")


def verdict(study: Study) -> str:
    """The first line's answer with its uncertainty, and then what else would do better."""
    chosen, found = _parts(study)
    first, aim = found.answers[0], listed(chosen.require)
    s = "s" * (len(chosen.require) == 1)
    is_general = certainty.has_intervals(study) and study.basis.interval != TIMING
    under = f"{'Under' if is_general else 'On this trace alone, under'} {name_of(study, first)}"
    if first.value is None:
        ends = f"from {found.values[0]} to {found.values[-1]}"
        what = f"number of {_NOUNS[found.key]}s" if found.key in _NOUNS else f"value of {found.key}"
        said = f"{under}, no {what} that was tried, {ends}, keeps {aim}"
    elif first.value == found.values[0]:
        edge = "least" if _is_least(study) else "most"
        edge = f", the {edge} in the range" * (found.key not in _NOUNS or bool(first.value))
        said = f"{under}, {aim} already hold{s} with {amount(found.key, first.value)}{edge}"
    elif _is_least(study):
        said = f"{under}, {aim} take{s} {amount(found.key, first.value)}"
    else:
        said = f"{under}, {aim} hold{s} up to {amount(found.key, first.value)}"
    if first.value is not None and certainty.has_intervals(study) and first.hopeful != first.safe:
        said += f" (the intervals allow {_range(study, first)})"
    if first.value is not None and first.cell_at(first.value) in (study.saturated or ()):
        said += ", though the queue then still grows"
    if chosen.keeps_incumbent and chosen.cell in found.beside:
        said = f"With no purchase, the present set-up keeps {aim} here. {said}"
    return said + "".join(f"; {text}" for text in _better(study)) + "."


def _better(study: Study) -> Iterator[str]:
    chosen, found = _parts(study)
    best = next((own for own in found.answers[1:] if chosen.cell in own.cells), None)
    keeping = [cell for cell in found.beside if cell not in chosen.misses]
    if best:
        reach = "with" if _is_least(study) else "even with"
        yield f"{name_of(study, best)} gets there {reach} {amount(found.key, best.value)}"
    elif keeping and found.answers[0].value != _nothing(found) and chosen.cell not in found.beside:
        cell = keeping[0]
        is_sure = search.standings(study.tables, limits_of(study))[cell] == Standing.SURELY_KEEPS
        value = study.varied[cell].get(found.key)
        where = "as it is" if value is None else f"with {amount(found.key, value)}"
        verb = "gets there" if is_sure and certainty.has_intervals(study) else "may get there"
        yield f"{without_key(study, cell, found.key)} {verb} {where}"


def _nothing(found: Search) -> Any:
    """The value that asks for least."""
    return 0 if found.key == ADDED_NODES else found.values[0]


def _range(study: Study, answer: Answer) -> str:
    """The values that could be the answer, going by the intervals."""
    values = _parts(study)[1].values
    if not certainty.has_intervals(study):
        return "unknown"
    if answer.hopeful is None:
        return "none in the range"
    is_open = answer.hopeful == values[0] and not (_is_least(study) and values[0] == 0)
    if is_open and answer.safe is not None:  # a value before the range may do too
        return f"{answer.safe} or {'less' if _is_least(study) else 'more'}"
    if answer.safe == answer.hopeful:
        return f"only {answer.safe}"
    beyond = f"{'over' if _is_least(study) else 'under'} {values[-1]}"
    ends = [answer.hopeful, beyond if answer.safe is None else answer.safe]
    return " to ".join(map(str, ends if _is_least(study) else ends[::-1]))


def _cost(study: Study, answer: Answer, price: float | None) -> str:
    if price is None or answer.value is None:
        return "n/a"
    cost, low = (f"{price * int(count):,.0f}" for count in (answer.value, answer.hopeful))
    if not certainty.has_intervals(study) or answer.safe == answer.hopeful:
        return cost
    high = "or more" if answer.safe is None else f"to {price * int(answer.safe):,.0f}"
    return f"{cost} ({low} {high})" if _is_least(study) else cost


def answer_table(study: Study) -> pd.DataFrame:
    """A row for each line: its answer, the range that the intervals allow, and the cost."""
    found = _parts(study)[1]
    title = names.capital(f"{_NOUNS[found.key]}s") if found.key in _NOUNS else found.key
    columns = {
        title: [
            "none in the range" if own.value is None else str(own.value) for own in found.answers
        ],
        "The intervals allow": [_range(study, own) for own in found.answers],
    }
    for heading, field in (("Cost to buy", "node_price"), ("Cost of a year", "node_year_price")):
        prices = [getattr(own, field) for own in found.answers]
        if any(price is not None for price in prices):
            pairs = zip(found.answers, prices, strict=True)
            columns[heading] = [_cost(study, *own) for own in pairs]
    rows = [names.capital(name_of(study, own)) for own in found.answers]
    return pd.DataFrame(columns, rows).rename_axis("Under")


def option_table(study: Study) -> pd.DataFrame:
    """Each answer beside what its policy gives without it, and beside the other policies."""
    found = _parts(study)[1]
    starts = [own.cells[0 if _is_least(study) else -1] for own in found.answers if own.cells]
    ends = [
        own.cell_at(own.value) if own.value is not None else own.cells[-1]
        for own in found.answers
        if own.cells
    ]
    present = [cell for cell in found.beside if cell == study.incumbent]
    cells = list(dict.fromkeys([*present, *starts, *found.beside, *ends]))
    shown = {own.measure: own.nearest(study.tables) for own in limits_of(study)[:_MOST_LIMITS]}
    for measure in map(Measure, ("wait_gpu_weighted_s", "lost_share")):
        shown.setdefault(measure, measure.estimates(study.tables))
    columns = {
        measure.title: [
            numbers.interval(measure.metric, *row[:2]) for row in own.loc[cells].to_numpy()
        ]
        for measure, own in shown.items()
    }
    standings = search.standings(study.tables, limits_of(study))
    words = _STANDINGS | ({} if certainty.has_intervals(study) else {Standing.KEEPS: "yes"})
    columns["Keeps the limits"] = [words[standings[cell]] for cell in cells]
    return pd.DataFrame(columns, [_option(study, cell) for cell in cells]).rename_axis("Option")


def _option(study: Study, cell: str) -> str:
    key = _parts(study)[1].key
    name, value = names.capital(without_key(study, cell, key)), study.varied[cell].get(key)
    return name if value is None else f"{name}, {amount(key, value)}"


def hints(study: Study) -> list[str]:
    """How to see other policies, and the cost."""
    found = _parts(study)[1]
    said = []
    if len({own.setting["policy"] for own in found.answers}) == 1:
        if set(found.beside) - {study.incumbent}:
            said.append("The other policies have their default keys, and this search's warm-up.")
        own = found.answers[0].setting["policy"]
        policies = ",".join(dict.fromkeys([own, "easy", "fair_share"]))
        said.append(f"To search under each of several policies, give policy={policies}.")
    unpriced = all(own.node_price is None is own.node_year_price for own in found.answers)
    if found.key == ADDED_NODES and unpriced:
        said.append("For the cost, give cluster.add.price for a node, or price for a GPU-hour.")
    return said


def how_sure(found: Comparison) -> list[str]:
    study = found.study
    chosen, searched = _parts(study)
    tried = sum(len(own.tried) for own in searched.answers)
    every = len(searched.values) * len(searched.answers)
    said = [f"All {every:,} settings were replayed."]
    if tried < every:
        said = [
            f"The search replayed {tried:,} of {every:,} settings. It assumes that if a value "
            f"keeps the limits, so does every {'larger' if _is_least(study) else 'smaller'} one."
        ]
    if study.confirmation is not None and chosen.confirmed:
        count = counted(study.confirmation.replicate.nunique(), "fresh replicate")
        said.append(f"On {count}, the limits hold too with {found.name(str(chosen.cell))}.")
    said += certainty.sentences(study)
    return said + inference.distance(study.first, found.name(study.baseline))


def risks(found: Comparison) -> list[str]:
    """What is wrong with the search itself, and then with the cells at its answers."""
    study = found.study
    chosen, searched = _parts(study)
    said = []
    if chosen.confirmed is False:
        why = f"misses {some_of(chosen.fresh_misses, 3)}" if chosen.fresh_misses else "failed"
        said.append(
            f"Not confirmed: on fresh replicates, {found.name(str(chosen.cell))} {why}. Go by "
            "the cautious end of the range."
        )
    if chosen.nearest:
        said.append(f"The nearest to the limits is {found.name(chosen.nearest)}.")
    for answer in searched.answers:
        under = f"Under {name_of(study, answer)}: " * (len(searched.answers) > 1)
        said += [under + text for text in _of_answer(study, answer)]
    return said


def _of_answer(study: Study, answer: Answer) -> Iterator[str]:
    key = _parts(study)[1].key
    if answer.violations:
        yield (
            f"The results are not monotonic: {key}={answer.value} keeps the limits, but "
            f"{listed(list(map(str, answer.violations)), 'or')} does not. So the answer may be "
            "luck, and a value that was not replayed may differ."
        )
    if answer.failed:
        yield f"Replays that failed count as missing the limits: {key}={some_of(answer.failed)}."
    if not answer.cells:
        return
    cell = answer.cells[-1] if answer.value is None else answer.cell_at(answer.value)
    yield from filter(first_page.OF_A_WHAT_IF.search, study.warnings[cell])
    means = study.results.groupby("cell")[
        ["jobs_rejected", "jobs_abandoned", "jobs_unfinished"]
    ].mean()
    for name, lost in means.loc[answer.cells].items():
        if answer.value is not None and lost[cell] > 0:
            yield (
                f"With {amount(key, answer.value)}, the {names.of_metric(str(name))} is "
                f"{numbers.whole(lost[cell])}, which flatters the waits. {name}<=0 in require "
                "bars that."
            )
    if answer.value is not None and cell in (study.saturated or ()):
        yield f"With {amount(key, answer.value)} the queue keeps growing, and waits with it."
