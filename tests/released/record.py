"""`python -m tests.released.record` pins the present behaviour in place of the released one.

Run it for a release, or after correcting a wrong result, and read the diff.
"""

import tempfile
import warnings
from pathlib import Path

import yaml

from tests.released import schedules, stored, surface

HERE = Path(__file__).parent


def write(name, content):
    text = yaml.safe_dump(content, sort_keys=False, default_flow_style=None, width=200)
    (HERE / name).write_text(text, encoding="utf-8")


def record():
    described = surface.describe()
    write("surface.yaml", described)
    runs = {case: schedules.replay(case) for case in schedules.CASES}
    runs |= {f"{name}, Venus": schedules.replay_venus(name) for name in schedules.VENUS_POLICIES}
    columns = described["outputs"]
    write("digests.yaml", {case: schedules.digests(run, columns) for case, run in runs.items()})
    for folder in stored.FOLDERS:
        with tempfile.TemporaryDirectory() as scratch:
            text = stored.texts(folder, Path(scratch))
        (HERE / "texts" / f"{folder.name}.txt").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        record()
