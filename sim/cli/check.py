"""`schedsim check BASELINE.yaml [TRACE] [key=value ...] [update=true]`"""

from contextlib import suppress
from pathlib import Path

from sim.cli import study, terminal
from sim.cli.arguments import parse_arguments, replay_overrides
from sim.cli.options import split_options
from sim.experiments import checks
from sim.model.errors import InputError
from sim.model.schema import FLAG, Key
from sim.report import checks as wording
from sim.report import summary
from sim.store.staging import staged

_UPDATE = Key(FLAG, "Record the baseline anew, or create it.", False)
KEYS = {"Baseline": {"update": _UPDATE}}


def main(args: list[str]) -> int:
    args, for_hydra = study.split_hydra(args)
    options, args = split_options(args)
    if options.show_keys or not (paths := parse_arguments(args).paths):
        raise InputError("check takes a baseline and keys: schedsim check FILE.yaml [update=true].")
    args.remove(paths[0])
    overrides = replay_overrides(args)
    update = _UPDATE.read("update", overrides.pop("update", [_UPDATE.default])[-1])
    path = Path(paths[0]).expanduser()
    out = study.folder_for("check", overrides.get("out", [None])[0])
    try:
        with staged(out, wording.LAYOUT) as stage, study.runner_for(for_hydra, out) as runner:
            result = checks.check(path, overrides, options.composer, runner, update=update)
            wording.write(result.verdicts, stage)
    except InputError as error:
        if wording.LAYOUT.own_files(out):
            error.args = (f"{error}\nThe verdicts in {out} are those of an earlier check.",)
        raise
    with suppress(BrokenPipeError):  # the verdict stands, even if nobody reads it
        _show(result, f"Recorded {path}." if update else "", out)
    return 0 if all(verdict.passed for verdict in result.verdicts) else 1


def _show(result: checks.CheckResult, recorded: str, out: Path) -> None:
    verdicts = result.verdicts
    for name, own in wording.by_scenario(verdicts).items():
        terminal.show(wording.table(own).rename_axis(name))
    terminal.tell("warning: ", summary.once_each(result.warnings))
    failed = [f"FAILED {wording.sentence(verdict)}" for verdict in verdicts if not verdict.passed]
    terminal.show(*map(wording.sentence, result.changes), *failed)
    terminal.show(recorded, wording.headline(verdicts))
    print(f"Summary: {out / wording.SUMMARY_FILE}\nJUnit:   {out / wording.JUNIT_FILE}")
