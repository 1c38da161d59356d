"""What `compare` and `sweep` share."""

from pathlib import Path

from sim.cli import launcher, terminal
from sim.cli.arguments import replay_overrides
from sim.cli.options import split_options
from sim.config.cell import Progress
from sim.experiments import studies
from sim.experiments.runner import Execution
from sim.model.errors import InputError
from sim.model.units import counted
from sim.store.study import Study


def main(verb: str, args: list[str]) -> int:
    args, for_hydra = launcher.split(args)
    options, args = split_options(args)
    overrides = replay_overrides(args)
    if not (cells := options.cells(overrides, sweep=verb == "sweep")):
        return 0
    if len(cells) < 2 and verb == "compare":
        raise InputError(
            "compare needs a key with several values, like policy=priority,fair_share."
        )
    for key in {"objective", "require"} & set(overrides) if verb == "compare" else ():
        raise InputError(f"{key} does not apply to compare. Use sweep.")

    def work(out: Path, progress: Progress) -> Study:
        # Without out=, each command has a new folder, so the cache is beside them all.
        home = out if cells[0].config.out else terminal.DEFAULT_HOME
        execution = Execution(studies.cache_of(cells[0], home), progress)
        with launcher.launching(for_hydra, execution, out):
            study = studies.run_study(verb, cells, out, None, execution)
        if execution.reused:
            reused = counted(execution.reused, "finished replay")
            terminal.tell("", [f"Reused {reused}, and ran {execution.replayed:,}."])
        return study

    return terminal.carry_out(verb, cells[0], work)
