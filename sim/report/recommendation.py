"""A sweep's recommendation, in sentences, for the page and for the terminal."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from sim.analysis import choice, findings, objectives, seeds
from sim.analysis.metrics import HIGHER
from sim.analysis.objectives import Measure
from sim.model.errors import some_of
from sim.model.units import counted
from sim.report import certainty, first_page, harms, numbers, search
from sim.report.comparison import Comparison
from sim.store.study import PERIOD, Basis, Recommendation, Study, Tables


def sentences(found: Comparison) -> list[str]:
    study = found.study
    if (chosen := study.recommendation) is None:
        return [
            "For a recommendation, add an objective and any limits, like objective=wait_p90_s "
            "'require=lost_share<2%,fairness_worst>=90%'."
        ]
    if chosen.search:
        return [search.verdict(study), *search.risks(found)]
    if chosen.cell is None:
        assert chosen.nearest is not None
        misses = map(partial(_with_value, study, chosen.nearest), chosen.misses[chosen.nearest])
        return [
            f"No setting {shortcoming(chosen)}.",
            f"The nearest is {chosen.nearest}, which misses {some_of(misses, 4)}.",
        ]
    reasons = _for_keeping if chosen.keeps_incumbent else _for_a_choice
    return [*reasons(study, chosen, chosen.cell), *_price(found, chosen, chosen.cell)]


def shortcoming(chosen: Recommendation) -> str:
    """What no cell does, when none is recommended."""
    if all(choice.NO_VALUE in own for own in chosen.misses.values()):
        return f"has a value of {objectives.parse_objective(chosen.objective).measure}"
    return f"keeps the limits ({', '.join(chosen.require)})"


def _for_keeping(study: Study, chosen: Recommendation, cell: str) -> Iterator[str]:
    measure = objectives.parse_objective(chosen.objective).measure
    means = measure.estimates(study.tables)["mean"]
    yield f"Recommended: keep what you have, {cell}."
    yield f"Its {measure} is {_estimate(measure, study.tables, cell)}."
    if (other := chosen.challenger) is None:
        yield "No other setting keeps the limits."
        return
    yield f"The best of the others, {other}, gives {_estimate(measure, study.tables, other)}."
    if chosen.confirmed is False:
        yield "That looked better, but fresh replicates did not bear it out."
    elif other in chosen.ties and findings.is_large(measure.metric, means[cell], means[other]):
        yield "That difference is large but uncertain: get more evidence before a change."
    elif other in chosen.ties:
        yield "That is a tie, and a tie is no reason to change."
    else:
        yield "That is detectably worse."


def _price(found: Comparison, chosen: Recommendation, cell: str) -> Iterator[str]:
    if found.is_saturated(cell):
        yield from first_page.saturation(found)
    if found.featured == cell:
        yield f"Against {found.baseline}: {' '.join(harms.who_pays(found))}"
    if chosen.incumbent is None:
        yield "No present policy is named. With incumbent=CELL, a tie with it means keeping it."


def _for_a_choice(study: Study, chosen: Recommendation, cell: str) -> Iterator[str]:
    measure, worse = objectives.parse_objective(chosen.objective)
    count = study.results.cell.nunique()
    among = counted(count, "setting")
    if chosen.require:
        keeping = count - len(chosen.misses)
        among = f"those that keep {' and '.join(chosen.require)} ({keeping:,} of {count:,})"
    yield f"Recommended: {cell}."
    if study.basis.too_short:
        yield "That is for this trace alone, which is too short to decide by."
    if chosen.incumbent in chosen.misses:
        yield f"The present policy misses {some_of(chosen.misses[str(chosen.incumbent)], 4)}."
    elif chosen.incumbent:
        keep = "keep the limits and " * bool(chosen.require)
        among = f"those that {keep}detectably beat the present policy"
    yield (
        f"It has the {'lowest' if worse == HIGHER else 'highest'} {measure} of "
        f"{among}: {_estimate(measure, study.tables, cell)}."
    )
    if not certainty.has_intervals(study):
        yield "With one replicate, no setting can be told apart from it."
    elif chosen.ties:
        yield f"These cannot be told apart from it: {some_of(chosen.ties)}."
    elif chosen.rivals:
        yield "Each of the others is detectably worse."
    if chosen.close_calls:
        yield f"It may miss {some_of(chosen.close_calls, 4)}: the limit lies within its interval."
    if (study.results.jobs_abandoned[study.results.cell == cell] > 0).any():
        yield "It abandons jobs, which flatters its waits. jobs_abandoned<=0 in require bars that."
    yield _confirmation(study, chosen, cell, measure)


def _confirmation(study: Study, chosen: Recommendation, cell: str, measure: Measure) -> str:
    if study.confirmation is None:
        return "Not confirmed: it failed on a fresh replicate."
    fresh = f"on {study.confirmation.replicate.nunique()} fresh replicates"
    if not chosen.confirmed:
        reasons = [f"it misses {some_of(chosen.fresh_misses, 4)}"] * bool(chosen.fresh_misses)
        reasons += [f"{other} is detectably better" for other in chosen.beaten_by]
        return f"Not confirmed: {fresh}, {' and '.join(reasons)}. Use more replicates."
    held = ["it keeps the limits"] * bool(chosen.require)
    held += ["no runner-up is detectably better"] * bool(chosen.rivals)
    held += ["it beats the present policy"] * (chosen.incumbent not in (None, *chosen.misses))
    if not measure.by:
        fresh_tables = Tables(study.confirmation, None, Basis())
        again = seeds.paired_tables(fresh_tables, has_seeds=bool(study.seeds))
        held.insert(
            0, f"it gives {numbers.shown(measure.metric)(measure.estimates(again)['mean'][cell])}"
        )
    is_redrawn = study.basis.interval == PERIOD and study.basis.blocks is None
    same = (
        ""
        if is_redrawn and not study.seeds
        else " They are copies of the same jobs, and so test only timing."
    )
    return f"Confirmed {fresh}{': ' * bool(held)}{'; '.join(held)}.{same}"


def _estimate(measure: Measure, tables: Tables, cell: str) -> str:
    mean, margin, _ = measure.estimates(tables).loc[cell]
    return numbers.interval(measure.metric, mean, margin)


def _with_value(study: Study, cell: str, missed: str) -> str:
    if missed == choice.NO_VALUE:
        return missed
    measure = objectives.parse_limits("require", missed)[0].measure
    value = measure.estimates(study.tables)["mean"][cell]
    if pd.isna(value):
        return f"{missed} (there is no such value)"
    return f"{missed} (with {numbers.exact(measure.metric, value)})"
