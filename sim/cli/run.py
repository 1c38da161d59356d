"""`schedsim run [TRACE] [key=value ...]`"""

from sim.cli import terminal
from sim.cli.arguments import SHOW_KEYS, one_value_each
from sim.cli.configure import cells_for
from sim.experiments import studies


def main(args: list[str]) -> None:
    overrides = one_value_each("run", args, "Use compare.")
    (cell,) = cells_for({"replicates": [1]} | overrides)
    if SHOW_KEYS in args:
        terminal.show_keys([cell])
    else:
        terminal.carry_out("run", cell, lambda out, bar: studies.run(cell, out, progress=bar))
