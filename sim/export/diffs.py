"""Differences between texts, in the form that `patch` reads."""

from difflib import unified_diff


def patch(name: str, before: str, after: str) -> str:
    lines = unified_diff(_lines(before), _lines(after), name, name)
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )


def _lines(text: str) -> list[str]:
    *whole, last = text.split("\n")  # splitlines also breaks at characters that patch does not
    return [f"{line}\n" for line in whole] + [last] * bool(last)
