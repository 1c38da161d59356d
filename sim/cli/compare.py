"""`schedsim compare [TRACE] policy=A,B [key=value ...]`"""

from sim.cli import study, terminal


def main(args: list[str]) -> int:
    return study.main("compare", args, terminal.show_comparison)
