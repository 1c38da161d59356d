"""`schedsim sweep [TRACE] KEY=A,B [KEY=C,D ...] [objective=METRIC] [require=LIMITS]`"""

from sim.cli import study, terminal


def main(args: list[str]) -> int:
    return study.main("sweep", args, terminal.show_sweep)
