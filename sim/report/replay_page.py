"""What a page shows of its runs: all of a run's or a comparison's page, and part of a sweep's."""

from typing import Any

from sim.model.units import human_time
from sim.report import gains, gallery, summary, tables, topics
from sim.report.figures import breakdowns, style
from sim.report.report_data import MOST_RUNS_DRAWN, MOST_TEAMS_DRAWN, ReportData
from sim.store.study import Study


def content(study: Study, report: ReportData) -> dict[str, Any]:
    with style.house_style():
        figures = {name: style.as_data_uri(fig) for name, fig in gallery.of_runs(study, report)}
    results = study.results[study.results.cell.isin(list(study.runs))]
    present = [topic for topic in topics.present(study) if topic is not topics.BURSTS]
    drawn, end_s = report.drawn.values(), report.edges[-1]
    spans = (data.span for data in drawn)
    return {
        "figures": figures,
        "headlines": summary.metric_tables(results, topics.headlines(study)),
        "topics": [(topic, summary.metric_tables(results, topic.metrics)) for topic in present],
        "burst_summary": summary.metric_tables(results, topics.BURSTS.metrics),
        "shifts": gains.shifts(study),
        "shift_method": " ".join(gains.method(study)),
        "waits": {by: tables.waits(report, by) for by in (*gains.NOUNS, "cause")},
        "causes_met": report.rows("cause"),
        "episodes": {
            label: (tables.episodes(worst, end_s), tables.in_the_way(worst))
            for label, worst in report.episodes.items()
        },
        "budgets": tables.budgets(report),
        "bursts": tables.bursts(report),
        "tactics": tables.tactics(report),
        "gpu_hours": tables.gpu_hours(report),
        "unsimulated": [label for label in report.drawn if label not in report.simulated],
        "untimed": [
            label
            for label, data in report.simulated.items()
            if data.attempts.communication.isna().all()
        ],
        "any_faster": any((data.attempts.slowdown < 0.99).any() for data in drawn),
        "any_borrowed": not all(data.attempts.funded.all() for data in drawn),
        "cause_colours": style.CAUSE_COLOURS,
        "use_colours": style.USE_COLOURS,
        "team_colours": report.team_colours,
        "teams": len(report.teams),
        "accounts_drawn": (len(breakdowns.budget_rows(report)), len(report.tree)),
        "most": {"teams": MOST_TEAMS_DRAWN, "runs": MOST_RUNS_DRAWN, "rows": tables.MOST_ROWS},
        "step": human_time(report.edges[1]) if report.edges[1] >= 1 else "under a second",
        "span": " or ".join(dict.fromkeys(human_time(end - start) for start, end in spans)),
    }
