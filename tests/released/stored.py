"""What the stored folders of earlier releases say: their reports and explanations, as text."""

import re
import shutil
import textwrap
from pathlib import Path

import sim
from tests.released.surface import printed
from tests.report.pages import page_in, text_in

FOLDERS = sorted((Path(__file__).parent / "folders").iterdir())


def texts(folder, scratch):
    copy = shutil.copytree(folder, scratch / folder.name)
    printed("report", str(copy))
    sentences = re.split(r"(?<=\.) ", text_in(page_in(copy)))
    parts = [line for sentence in sentences for line in textwrap.wrap(sentence, 200)]
    runs = (sim.load_run(marker.parent) for marker in sorted(copy.rglob("run.json")))
    for run in (run for run in runs if not run.is_recorded):
        for job_id in run.jobs.sort_values(["preemptions", "wait", "job_id"]).job_id.iloc[-2:]:
            parts.append(sim.explain(run, job_id))
        parts.append(sim.explain(run, account=run.jobs.account.iloc[0]))
    return "\n".join(parts) + "\n"
