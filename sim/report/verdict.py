"""The verdict of a study, in one sentence: what to do, and why."""

from sim.analysis import objectives
from sim.analysis.findings import BETTER, CHANGED, MAY_BE_BETTER, MAY_BE_WORSE, WORSE
from sim.analysis.objectives import Measure
from sim.model.errors import some_of
from sim.model.units import counted, human_time
from sim.report import harms, names, numbers, recommendation, search, sensitivity
from sim.report.comparison import MEAN_WAIT, Change, Comparison, as_changes
from sim.store.study import ALL, PERIOD, Recommendation


def sentence(found: Comparison) -> str:
    study = found.study
    if not study.results.jobs_measured.any():
        return "No job was measured."
    if study.search:
        return search.verdict(study)
    if study.recommendation:
        return _of_recommendation(found, study.recommendation)
    if study.kind == "sweep":
        means = Measure("wait_mean_s").estimates(study.tables)["mean"]
        low, high = map(human_time, (means.min(), means.max()))
        reach = f"is {low} in each of" if low == high else f"runs from {low} to {high} over"
        among = counted(len(means), "setting")
        return f"The average wait {reach} {among}; to choose one, add an objective."
    if found.featured is None:
        return _of_one_cell(found)
    rows = as_changes(found.of_headlines(found.featured))
    rows = [row for row in rows if row.metric != "lost_cost"]  # or lost work would count twice
    if not rows:
        return f"Nothing can be compared: no job was measured under {found.name(found.featured)}."
    return (
        _of_choice(found, found.featured, rows)
        if found.is_a_choice
        else _described(found, found.featured, rows)
    )


def _of_one_cell(found: Comparison) -> str:
    cell = found.baseline
    if not (longest := found.mean(cell, (ALL, ALL, "wait_max_s"))):
        return f"Under {found.name(cell)}, no measured job waits."
    return (
        f"Under {found.name(cell)}, the average job waits {found.shown(cell, MEAN_WAIT)}, and the "
        f"longest wait is {human_time(longest)}."
    )


def _first(rows: list[Change], *wanted: str) -> Change | None:
    """The first row with the first of these findings that any has."""
    return next((row for one in wanted for row in rows if row.finding == one), None)


def _most_telling(found: Comparison, rows: list[Change]) -> str:
    clear = [row for row in rows if row.finding in (BETTER, WORSE, CHANGED)]
    row = clear[0] if clear else _first(rows, MAY_BE_WORSE, MAY_BE_BETTER)
    return "nothing clearly changes overall" if row is None else harms.clause(found, row)


def _described(found: Comparison, cell: str, rows: list[Change]) -> str:
    return f"From {found.name(found.baseline)} to {found.name(cell)}, {_most_telling(found, rows)}."


def _of_choice(found: Comparison, cell: str, rows: list[Change]) -> str:
    """Advise a change only for a clear gain that the clear losses do not outweigh."""
    old, new = found.name(found.baseline), found.name(cell)
    gain, loss = _first(rows, BETTER), _first(rows, WORSE)
    if found.study.basis.too_short:
        told = _most_telling(found, rows)
        price = "" if (harm := harms.in_brief(found)) in ("", told) else f", and {harm}"
        return (
            f"Keep {old} for now, as this trace is too short to decide by: on it, under {new}, "
            f"{told}{price}."
        )
    if gain is None and loss is not None:
        return f"Keep {old}: under {new}, {harms.clause(found, loss)}, with no clear gain overall."
    if gain is None and (hope := _first(rows, MAY_BE_BETTER)) is not None:
        return (
            f"Keep {old} for now: under {new}, {harms.clause(found, hope)}, but that "
            "could be chance."
        )
    if gain is None:
        return f"Keep {old}: there is no clear gain overall from {new}{_but(found, 'and')}."
    is_outweighed = sum((row.finding == WORSE) - (row.finding == BETTER) for row in rows) > 0
    if loss is not None and (is_outweighed or loss.metric == "wait_mean_s"):
        return (
            f"Keep {old}: under {new}, {harms.clause(found, gain)}, "
            f"but {harms.clause(found, loss)}."
        )
    return _for_a_change(found, cell, gain)


def _for_a_change(found: Comparison, cell: str, gain: Change, because: str = "") -> str:
    new, why = found.name(cell), because or harms.clause(found, gain)
    if reversal := sensitivity.reversal_of(found, gain):
        return (
            f"Find out the real {reversal[0]} before moving to {new}: {why}, but the reverse "
            f"happens if {reversal[1]}."
        )
    if found.study.basis.too_short:
        return (
            f"Try a longer trace before moving to {new}: on this short one, {why}"
            f"{_but(found, 'but')}{', and its queue keeps growing' * found.is_saturated(cell)}."
        )
    where = "" if found.study.basis.interval == PERIOD else "on this trace at least, "
    price = _but(found, "but")
    if found.is_saturated(cell):
        price += f", {'and' if price else 'but'} its queue keeps growing"
    if price:
        return f"Pilot {new} if the price is acceptable: {where}{why}{price}."
    rest = "no team or class of job clearly pays" if len(found.harms) else "nobody clearly pays"
    return f"Pilot {new}: {where}{why}, and {rest}."


def _but(found: Comparison, word: str) -> str:
    """The gravest harm, as the end of a sentence."""
    return f", {word} {harm}" if (harm := harms.in_brief(found)) else ""


def _of_recommendation(found: Comparison, chosen: Recommendation) -> str:
    old, count = found.name(found.baseline), found.study.results.cell.nunique()
    measure = objectives.parse_objective(chosen.objective).measure
    aim = names.of_measure(measure.by or ALL, measure.group or ALL, measure.metric)
    if chosen.cell is None:
        keep = f"Keep {old} for now: none" if chosen.incumbent else "None"
        return f"{keep} of the {count:,} settings {recommendation.shortcoming(chosen)}."
    if chosen.keeps_incumbent:
        rows = as_changes(found.of_headlines(chosen.challenger or chosen.cell))
        if rows and rows[0].finding == MAY_BE_BETTER:
            new, hope = found.name(rows[0].cell), harms.clause(found, rows[0])
            return f"Keep {old} for now: under {new}, {hope}, which is large but uncertain."
        within = " that keeps the limits" * bool(chosen.misses)
        return f"Keep {old}: no setting{within} is clearly better in {aim}."
    new = found.name(chosen.cell)
    if chosen.confirmed is False:
        return f"Change nothing yet: {new} looked best in {aim}, but not on fresh copies."
    rows = as_changes(found.of_headlines(chosen.cell))
    if chosen.incumbent is None or not rows:
        value = numbers.shown(measure.metric)(
            measure.estimates(found.study.tables)["mean"][chosen.cell]
        )
        tied = f", tied with {counted(len(chosen.ties), 'other')}" * bool(chosen.ties)
        price = _but(found, "but") if found.featured == chosen.cell else ""
        growing = ", and its queue keeps growing" * found.is_saturated(chosen.cell)
        return (
            f"Of {counted(count, 'setting')}, {new} is best in {aim}, at {value}{tied}"
            f"{price}{growing}."
        )
    missed = chosen.misses.get(chosen.incumbent)
    because = f"{old} misses {some_of(missed, 2)}" if missed else ""
    return _for_a_change(found, chosen.cell, rows[0], because)
