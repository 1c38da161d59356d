"""`schedsim run`, `compare` and `sweep`, and what `validate` and `check` share with them."""

import re
import secrets
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime
from pathlib import Path

from sim.cli import terminal
from sim.cli.arguments import one_value_each, replay_overrides
from sim.cli.options import split_options
from sim.cli.study_summary import show_study
from sim.experiments import studies
from sim.experiments.runner import Runner
from sim.model.errors import InputError
from sim.model.units import counted
from sim.store.folder import FIGURES_FILE, REPORT_FILE, SITE_FILE, own_files
from sim.store.study import Study

DEFAULT_HOME = Path("reports", "runs")
_FOR_SEVERAL = {
    "run": "Use compare.",
    "validate": "To see several beside the record, use compare with policy=recorded,...",
}
"""The verbs that take one cell, and what to do instead for several."""


def carry_out(verb: str, given: list[str], summarise: Callable[[Study], None] | None = None) -> int:
    """Run a study and print its summary. Returns 2 if any cell failed, else 0."""
    args, for_hydra = split_hydra(given)
    options, args = split_options(args)
    if options.multirun and verb == "run":
        return carry_out("sweep", ["replicates=1", *given])
    instead = _FOR_SEVERAL.get(verb)
    overrides = one_value_each(verb, args, instead) if instead else replay_overrides(args)
    studies.refuse_keys(verb, overrides)
    cells = options.cells(studies.with_defaults(verb, overrides), kind=verb)
    if not cells:
        return 0
    if len(cells) < 2 and verb == "compare":
        raise InputError(
            "compare needs a key with several values, like policy=priority,fair_share."
        )
    config = cells[0].config
    out = folder_for(verb, config.out)
    replacing = bool(own_files(out))
    # Without out=, each command has a new folder, so the cache is beside them all.
    with runner_for(for_hydra, out, home=config.out or DEFAULT_HOME) as runner:
        study = studies.run_study(verb, cells, out, runner)
    if runner.reused:
        reused = counted(runner.reused, "finished replay")
        terminal.tell("", [f"Reused {reused}, and ran {runner.replayed:,}."])
    show_study(study, summarise, in_full=config.tables)
    print(f"Results: {out}{' (replacing the earlier ones)' if replacing else ''}")
    if study.inference:
        print(f"Site:    {out / SITE_FILE}")
    if config.report:
        print(f"Report:  {out / REPORT_FILE}")
    if config.figures:
        print(f"Figures: {out / FIGURES_FILE.parent}")
    return 2 if study.failures else 0


def split_hydra(args: list[str]) -> tuple[list[str], list[str]]:
    """Separate our arguments from the `hydra/...` and `hydra.` overrides."""
    theirs = [arg for arg in args if re.match(r"\+{0,2}hydra[./][\w./@-]*=", arg)]
    return [arg for arg in args if arg not in theirs], theirs


def folder_for(verb: str, given: object) -> Path:
    """Choose the output folder. A new one ends in random digits, to be unique."""
    if given:
        return Path(str(given)).expanduser()
    return DEFAULT_HOME / f"{datetime.now():%Y-%m-%d-%H%M%S}-{verb}-{secrets.token_hex(2)}"


@contextmanager
def runner_for(for_hydra: list[str], out: Path, home: Path | None = None) -> Iterator[Runner]:
    """Yield a runner with a progress bar, and with Hydra's launcher if it has overrides."""
    with ExitStack() as stack:
        runner = Runner(home=home)
        if for_hydra:
            from sim.cli.launcher import HydraLauncher  # slow to import

            runner.launch = stack.enter_context(closing(HydraLauncher(for_hydra, out)))
        runner.progress = stack.enter_context(terminal.progress_bar())
        yield runner
