"""Every figure of a study by name, for its page and for its files."""

from collections.abc import Iterator

from matplotlib.figure import Figure

from sim.analysis.agreement import Agreement
from sim.report import gains, sweep_page, validation_page
from sim.report.figures import bars, forest, series, style, waits
from sim.report.report_data import ReportData
from sim.store.study import Study

_FORMS = ("svg", "png")


def of_runs(study: Study, evidence: ReportData) -> Iterator[tuple[str, Figure]]:
    """A figure with nothing to show is left out. Iterate within the house style."""
    shifts = gains.shifts(study) if study.replicates > 1 else {}
    for by in gains.NOUNS:
        drawn = [shift for own in shifts.values() for shift in own if shift.by == by]
        if drawn := [shift for shift in drawn if shift.cell in evidence.colours]:
            yield f"gains_by_{by}", forest.changes(drawn, evidence.colours)
    if any(one.jobs.wait.any() for one in evidence.drawn.values()):
        yield "waits", waits.overall(evidence)
        for by in gains.NOUNS:
            if len(evidence.rows(by)) > 1:
                yield f"waits_by_{by}", waits.by_group(evidence, by)
    if len(evidence.rows("cause")) > 1:
        yield "causes_by_size", bars.causes(evidence, "size")
        if len(evidence.rows("team")) > 1:
            yield "causes_by_team", bars.causes(evidence, "team")
        yield "waits_by_cause", waits.by_group(evidence, "cause")
    if not any(len(one.run.attempts) for one in evidence.drawn.values()):
        return
    yield "load", series.load(evidence)
    yield "budgets", bars.budgets(evidence)
    yield "budgets_over_time", series.budgets_over_time(evidence)
    if evidence.simulated:
        yield "fragmentation", series.room(evidence)
        yield "gpu_hours", bars.gpu_hours(evidence)
        yield "nodes", series.nodes(evidence)


def files(study: Study) -> dict[str, bytes]:
    with style.house_style():
        figures = (
            validation_page.figures(Agreement(*study.runs.values()))
            if study.kind == "validate"
            else dict(of_runs(study, ReportData.of(study)))
        )
        for section, _, figure in sweep_page.pictures(study) if study.kind == "sweep" else ():
            figures[f"{section}_{1 + sum(name.startswith(section) for name in figures)}"] = figure
    return {
        f"{name}.{form}": style.as_bytes(figure, form)
        for name, figure in figures.items()
        for form in _FORMS
    }
