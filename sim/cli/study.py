"""What `compare` and `sweep` share."""

from pathlib import Path

from sim.cli import launcher, terminal
from sim.cli.arguments import SHOW_KEYS, replay_overrides
from sim.cli.configure import cells_for
from sim.config.cell import Progress
from sim.experiments import studies
from sim.experiments.runner import Execution
from sim.model.errors import InputError
from sim.model.units import counted
from sim.store.study import Study


def main(verb: str, args: list[str]) -> int:
    args, for_hydra = launcher.split(args)
    overrides = replay_overrides(args)
    cells = cells_for(overrides, sweep=verb == "sweep")
    if SHOW_KEYS in args:
        terminal.show_keys(cells)
        return 0
    if len(cells) < 2 and verb == "compare":
        raise InputError(
            "compare needs a key with several values, like policy=priority,fair_share."
        )
    for key in {"objective", "require"} & set(overrides) if verb == "compare" else ():
        raise InputError(f"{key} does not apply to compare. Use sweep.")

    def work(out: Path, progress: Progress) -> Study:
        # Without out=, each command has a new folder, so the cache is beside them all.
        home = out if cells[0].config["out"] else terminal.DEFAULT_HOME
        means = Execution(studies.cache_of(cells[0], home), progress)
        with launcher.launching(for_hydra, means, out):
            study = studies.run_study(verb, cells, out, None, means)
        if means.reused:
            done = f"Reused {counted(means.reused, 'finished replay')}, and ran {means.replayed:,}."
            terminal.tell("", [done])
        return study

    return terminal.carry_out(verb, cells[0], work)
