"""The study's page is made from its stored results, and claims only what they show."""

import pytest

from reports.study import page, results, wording
from reports.study.experiments import AI2, LONESTAR, VENUS
from reports.study.wording import NO_RESUMING


def test_the_pages_are_as_the_results_give_them():
    for path, text in page.texts().items():
        assert path.read_text(encoding="utf-8") == text, "run python -m reports.study"


@pytest.mark.parametrize(
    ("topic", "site", "cell", "metric", "baseline", "variant"),
    [
        ("policies", AI2, "fair_share", "fairness_worst", "before", ""),
        ("policies", VENUS, "submit_order", "wait_gpu_weighted_s", "before", ""),
        ("policies", VENUS, "fair_share_plus", "lost_share", "fair_share", ""),
        ("policies", AI2, "kueue", "wait_gpu_weighted_s", "fair_share", ""),
        ("tails", LONESTAR, "fair_share", "wait_max_s", "before", ""),
        ("regimes", AI2, "new", "drain_mean_s", "old", ""),
        ("regimes", AI2, "new", "repairs_needing_person", "old", ""),
        (
            "sensitivity_before",
            LONESTAR,
            "fair_share",
            "wait_p90_s",
            "before",
            "jobs save every 2 h",
        ),
        ("sensitivity_fair_share", AI2, "fair_share_plus", "lost_share", "fair_share", NO_RESUMING),
    ],
)
def test_a_reversed_result_stops_the_page(
    monkeypatch, topic, site, cell, metric, baseline, variant
):
    number = results.one(topic, site, cell, metric, baseline, variant=variant).name
    table = results.read().copy()
    table.loc[number, ["change", "least", "most"]] *= -1
    monkeypatch.setattr(results, "read", lambda: table)
    with pytest.raises(wording.OutdatedClaimError):
        page.texts()


@pytest.mark.parametrize(
    ("site", "cell", "metric", "baseline"),
    [
        (VENUS, "fair_share", "wait_mean_s", "before"),  # not clear
        (LONESTAR, "fair_share", "wait_p90_s", "before"),  # clear, but it can reverse
        (AI2, "kueue", "wait_p90_s", "before"),  # clear, but no other assumption was tried
    ],
)
def test_a_change_that_does_not_last_cannot_be_a_finding(site, cell, metric, baseline):
    with pytest.raises(wording.OutdatedClaimError):
        wording.lasts(results.one("policies", site, cell, metric, baseline))
