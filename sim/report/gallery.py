"""Every figure of a study by name, for its page and for its files."""

from collections.abc import Iterator

from matplotlib.figure import Figure

from sim.analysis.agreement import Agreement
from sim.report import gains, sweep_page, validation_page
from sim.report.figures import breakdowns, group_changes, over_time, style, waits
from sim.report.report_data import ReportData
from sim.store.study import Study

_FORMS = ("svg", "png")


def of_runs(study: Study, report: ReportData) -> Iterator[tuple[str, Figure]]:
    """Yield the figures of the runs that have something to show. Call it within the house style."""
    shifts = gains.shifts(study) if study.replicates > 1 else {}
    for by in gains.NOUNS:
        drawn = [shift for own in shifts.values() for shift in own if shift.by == by]
        if drawn := [shift for shift in drawn if shift.cell in report.colours]:
            yield f"gains_by_{by}", group_changes.changes(drawn, report.colours)
    if any(data.jobs.wait.any() for data in report.drawn.values()):
        yield "waits", waits.overall(report)
        for by in gains.NOUNS:
            if len(report.rows(by)) > 1:
                yield f"waits_by_{by}", waits.by_group(report, by)
    if len(report.rows("cause")) > 1:
        yield "causes_by_size", breakdowns.causes(report, "size")
        if len(report.rows("team")) > 1:
            yield "causes_by_team", breakdowns.causes(report, "team")
        yield "waits_by_cause", waits.by_group(report, "cause")
    if not any(len(data.run.attempts) for data in report.drawn.values()):
        return
    yield "load", over_time.load(report)
    yield "budgets", breakdowns.budgets(report)
    yield "budgets_over_time", over_time.budgets_over_time(report)
    if report.simulated:
        yield "fragmentation", over_time.fragmentation(report)
        yield "gpu_hours", breakdowns.gpu_hours(report)
        yield "nodes", over_time.nodes(report)


def files(study: Study) -> dict[str, bytes]:
    """The content of each figure's SVG and PNG file, by file name."""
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
