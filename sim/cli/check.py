"""`schedsim check BASELINE.yaml [TRACE] [key=value ...] [update=true]`"""

from contextlib import suppress
from pathlib import Path

from sim.cli import launcher, terminal
from sim.cli.arguments import SHOW_KEYS, parse_arguments, replay_overrides
from sim.cli.configure import plain_overrides, with_hydra
from sim.config.grid import Grid
from sim.experiments import checks
from sim.experiments.runner import Execution
from sim.model import keys
from sim.model.errors import InputError
from sim.report import checks as wording
from sim.report import summary


def main(args: list[str]) -> int:
    args, for_hydra = launcher.split(args)
    if SHOW_KEYS in args or not (paths := parse_arguments(args).paths):
        raise InputError("check takes a baseline and keys: schedsim check FILE.yaml [update=true].")
    args.remove(paths[0])
    overrides = plain_overrides(replay_overrides(args))
    update = keys.flag("update", overrides.pop("update", [False])[-1])
    path, out = (
        Path(paths[0]).expanduser(),
        terminal.folder_for("check", *overrides.get("out", [None])),
    )
    for name in (wording.SUMMARY_FILE, wording.JUNIT_FILE):  # an error must not leave an old pass
        (out / name).unlink(missing_ok=True)
    with terminal.progress_bar() as progress:
        means = Execution(checks.cache_of(overrides), progress)
        with launcher.launching(for_hydra, means, out):
            outcome = checks.check(path, overrides, Grid(with_hydra), means, update=update)
    wording.write(outcome.verdicts, out)
    with suppress(BrokenPipeError):  # the verdict stands, even if nobody reads it
        _show(outcome, f"Recorded {path}." if update else "", out)
    return 0 if all(one.passed for one in outcome.verdicts) else 1


def _show(outcome: checks.Outcome, recorded: str, out: Path) -> None:
    verdicts = outcome.verdicts
    for name, own in wording.by_scenario(verdicts).items():
        terminal.show(wording.table(own).rename_axis(name))
    terminal.tell("warning: ", summary.once_each(outcome.warnings))
    terminal.show(*(wording.sentence(one) for one in outcome.changes))
    terminal.show(*(f"FAILED {wording.sentence(one)}" for one in verdicts if not one.passed))
    terminal.show(recorded, wording.headline(verdicts))
    print(f"Summary: {out / wording.SUMMARY_FILE}\nJUnit:   {out / wording.JUNIT_FILE}")
