"""The manual's paths for researchers and for CI jobs. tests/collect has the operators'."""

import shlex
import shutil

import pytest

from tests.support import ROOT, code_blocks, python


@pytest.mark.slow
def test_from_a_trace_to_a_figure(tmp_path):
    source = "\n".join(code_blocks("docs/researchers.md", "python"))
    printed = python("-c", source, cwd=tmp_path, PYTHONPATH=str(ROOT))
    assert (printed.count(" period"), "budgets" in printed) == (2, True)
    for name in ("windows/report.html", "differences.pdf", "sizes.pdf"):
        assert (tmp_path / name).stat().st_size > 5_000


@pytest.mark.slow
def test_from_a_baseline_to_a_failed_check(schedsim, tmp_path):
    shutil.copytree(ROOT / "traces" / "example_site", tmp_path / "site")
    lines = "".join(code_blocks("docs/ci.md", "sh")).splitlines()
    done = [schedsim(*shlex.split(line, comments=True)[1:]) for line in lines]
    assert [own.status for own in done] == [0, 0, 0, 1]
    assert "wait_mean_s" in (tmp_path / "check" / "summary.md").read_text(encoding="utf-8")
