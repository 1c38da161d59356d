"""What a page shows of its runs: all of a run's or a comparison's page, and part of a sweep's."""

from typing import Any

from sim.analysis import timeline
from sim.model.units import human_time
from sim.report import gains, gallery, summary, tables, topics
from sim.report.figures import bars, style
from sim.report.report_data import MOST_RUNS_DRAWN, MOST_TEAMS_DRAWN, ReportData
from sim.store.study import Study


def content(study: Study, evidence: ReportData) -> dict[str, Any]:
    with style.house_style():
        figures = {name: style.as_data_uri(one) for name, one in gallery.of_runs(study, evidence)}
    results = study.results[study.results.cell.isin(list(study.runs))]
    present = [topic for topic in topics.present(study) if topic is not topics.BURSTS]
    spans = (timeline.measured_span(one.run) for one in evidence.drawn.values())
    drawn, end_s = evidence.drawn.values(), evidence.edges[-1]
    return {
        "figures": figures,
        "headlines": summary.headlines(results, summary.lines(study)),
        "topics": [(topic, summary.headlines(results, topic.lines)) for topic in present],
        "burst_summary": summary.headlines(results, topics.BURSTS.lines),
        "shifts": gains.shifts(study),
        "shift_method": " ".join(gains.method(study)),
        "waits": {by: tables.waits(evidence, by) for by in (*gains.NOUNS, "cause")},
        "causes_met": evidence.rows("cause"),
        "episodes": {
            label: (tables.episodes(one.episodes, end_s), tables.in_the_way(one.episodes))
            for label, one in evidence.simulated.items()
        },
        "budgets": tables.budgets(evidence),
        "bursts": tables.bursts(evidence),
        "tactics": tables.tactics(evidence),
        "gpu_hours": tables.gpu_hours(evidence),
        "unsimulated": [label for label in evidence.drawn if label not in evidence.simulated],
        "untimed": [
            label
            for label, one in evidence.simulated.items()
            if one.stays.communication.isna().all()
        ],
        "any_faster": any((one.stays.slowdown < 0.99).any() for one in drawn),
        "any_borrowed": not all(one.stays.funded.all() for one in drawn),
        "cause_colours": style.CAUSE_COLOURS,
        "use_colours": style.USE_COLOURS,
        "team_colours": evidence.team_colours,
        "teams": len(evidence.teams),
        "accounts_drawn": (len(bars.budget_rows(evidence)), len(evidence.tree)),
        "most": {"teams": MOST_TEAMS_DRAWN, "runs": MOST_RUNS_DRAWN, "rows": tables.MOST_ROWS},
        "step": human_time(evidence.edges[1]) if evidence.edges[1] >= 1 else "under a second",
        "span": " or ".join(dict.fromkeys(human_time(end - start) for start, end in spans)),
    }
