"""`schedsim run [TRACE] [key=value ...]`"""

from importlib import import_module

from sim.cli import terminal
from sim.cli.arguments import one_value_each
from sim.cli.options import split_options
from sim.experiments import studies


def main(args: list[str]) -> int:
    options, rest = split_options(args)
    if options.multirun:  # imported only now, as Hydra's launchers are slow to import
        return int(import_module("sim.cli.sweep").main(["replicates=1", *args]))
    cells = options.cells({"replicates": [1]} | one_value_each("run", rest, "Use compare."))
    if not cells:
        return 0
    (cell,) = cells
    return terminal.carry_out("run", cell, lambda out, bar: studies.run(cell, out, progress=bar))
