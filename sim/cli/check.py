"""`schedsim check BASELINE.yaml [TRACE] [key=value ...] [update=true] [accept=NAME,...]`"""

from contextlib import suppress
from pathlib import Path

from sim.cli import study, terminal
from sim.cli.arguments import parse_arguments, replay_overrides
from sim.cli.options import split_options
from sim.experiments import checks
from sim.experiments.setting_changes import read_accept
from sim.model import keys
from sim.model.errors import InputError
from sim.model.schema import FLAG, Key, Kind
from sim.report import checks as wording
from sim.report import summary
from sim.store.staging import staged

_UPDATE = Key(FLAG, "Record the baseline anew, or create it.", False)
_ACCEPT = Key(
    Kind(read_accept, "names"), "Settings that are not modelled, and may have changed.", None
)
KEYS = {"Baseline": {"update": _UPDATE, "accept": _ACCEPT}}


def main(args: list[str]) -> int:
    args, for_hydra = study.split_hydra(args)
    options, args = split_options(args)
    if options.show_keys or not (paths := parse_arguments(args).paths):
        raise InputError("check takes a baseline and keys: schedsim check FILE.yaml [update=true].")
    args.remove(paths[0])
    overrides = replay_overrides(args)
    update = _UPDATE.read("update", overrides.pop("update", [_UPDATE.default])[-1])
    given = overrides.pop("accept", [])  # its commas list names; they do not vary it
    accept = read_accept("accept", [name for value in given for name in keys.listed(value)])
    path = Path(paths[0]).expanduser()
    out = study.folder_for("check", overrides.get("out", [None])[0])
    try:
        with staged(out, wording.LAYOUT) as stage, study.runner_for(for_hydra, out) as runner:
            result = checks.check(
                path, overrides, options.composer, runner, update=update, accept=accept
            )
            wording.write(result.verdicts, result.gaps, stage)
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
    terminal.tell("warning: ", [*summary.once_each(result.warnings), *result.gaps])
    found = ["FAILED " * (not v.passed) + wording.sentence(v) for v in wording.findings(verdicts)]
    terminal.show(*map(wording.sentence, result.changes), *found)
    terminal.show(recorded, wording.headline(verdicts))
    print(f"Summary: {out / wording.SUMMARY_FILE}\nJUnit:   {out / wording.JUNIT_FILE}")
