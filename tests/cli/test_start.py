"""A command loads only what it uses."""

import pytest

from tests.support import EXAMPLE, ROOT, python

UNUSED = {"scipy", "matplotlib", "jinja2", "rich.progress"}
UNUSED |= {f"sim.policies.{name}" for name in ("fair_share", "fair_tree", "kueue")}


@pytest.mark.slow
def test_one_replay_without_a_report_imports_nothing_slow_in_vain(tmp_path):
    args = ["run", str(EXAMPLE), "policy=easy", "cluster.nodes=3", "report=false"]
    code = f"import sys; from sim.cli.main import main; main({[*args, f'out={tmp_path}']})"
    printed = python("-c", f"{code}; print({UNUSED} & set(sys.modules))", cwd=ROOT)
    assert "Average wait" in printed
    assert printed.endswith("set()\n")
