"""`schedsim run [TRACE] [key=value ...]`"""

from sim.cli import study, terminal


def main(args: list[str]) -> int:
    return study.main("run", args, terminal.show_comparison)
