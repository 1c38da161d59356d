"""The study's page is made from its stored results, and claims only what they show."""

import pytest

from reports.study import page, results, wording
from reports.study.experiments import AI2, LONESTAR, VENUS


def test_the_pages_are_as_the_results_give_them():
    for path, text in page.texts().items():
        assert path.read_text(encoding="utf-8") == text, "run python -m reports.study"


def test_a_sentence_in_the_wrong_direction_stops_the_page():
    fairer = results.one("policies", AI2, "fair_share", "fairness_worst", "before")
    assert wording.up(fairer).startswith("from ")
    for wrong in (wording.down, wording.unclear):
        with pytest.raises(wording.OutdatedClaimError):
            wrong(fairer)


@pytest.mark.parametrize(
    ("site", "cell", "metric", "baseline"),
    [
        (VENUS, "fair_share", "wait_mean_s", "before"),  # not clear
        (LONESTAR, "fair_share", "wait_p90_s", "shortest_limit"),  # clear, but it can vanish
        (AI2, "kueue", "wait_p90_s", "before"),  # clear, but no other assumption was tried
    ],
)
def test_a_change_that_does_not_last_cannot_be_a_finding(site, cell, metric, baseline):
    with pytest.raises(wording.OutdatedClaimError):
        wording.survives(results.one("policies", site, cell, metric, baseline))
