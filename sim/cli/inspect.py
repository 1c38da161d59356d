"""`schedsim inspect TRACE [key=value ...] [out=FILE.csv]`"""

from sim.cli.arguments import replay_overrides
from sim.cli.options import split_options
from sim.experiments.inspection import inspect
from sim.model.errors import InputError
from sim.model.schema import OUTPUT, Key
from sim.model.text import printable

KEYS = {"Output": {"out": Key(OUTPUT, "Write the jobs here, in native columns.")}}


def main(args: list[str]) -> None:
    options, args = split_options(args)
    cells = options.cells(replay_overrides(args))
    if len(cells) > 1:
        varied = " and ".join(list(cells[0].varied)[1:]) or "policy"
        raise InputError(f"inspect takes one value for {varied}.")
    for line in inspect(cells[0]) if cells else ():
        print(printable(line))
