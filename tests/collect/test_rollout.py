"""The commands of docs/operators.md, from the first to the last."""

import shlex

import pandas as pd
import pytest

from tests.support import code_blocks


@pytest.mark.slow
def test_the_walk_from_collect_to_export(slurm, schedsim, tmp_path):
    text = "".join(code_blocks("docs/operators.md", "sh")).replace("\\\n", "")
    commands = [shlex.split(line)[1:] for line in text.splitlines()]
    assert {"collect", "validate", "compare", "sweep", "export"} <= {own[0] for own in commands}
    for command in commands:
        done = schedsim(*command, *["workers=1"] * (command[0] not in ("collect", "explain")))
        assert done.status == 0, done.err
    assert "astro" in (tmp_path / "deploy" / "apply.sh").read_text()
    assert "new" in pd.read_parquet(tmp_path / "when" / "forecast.parquet").job_id.tolist()
