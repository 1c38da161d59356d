"""Writes generated tables into the Markdown pages that show them."""

from collections.abc import Iterable, Mapping
from pathlib import Path

MANUAL = Path(__file__).parents[1] / "docs" / "reference"
CACHE = Path(__file__).parent / "runs" / "cache"
"""Finished replays, which the reports share."""


def markdown(header: Iterable[str], rows: Iterable[Iterable[str]], labels: int = 1) -> str:
    header = list(header)
    rule = ["---"] * labels + ["--:"] * (len(header) - labels)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))


def filled(page: Path, tables: Mapping[str, str]) -> str:
    """The page with each table between the comment that has its name and the next `end`."""
    text = page.read_text(encoding="utf-8")
    for name, table in tables.items():
        before, start, rest = text.partition(f"<!-- {name} -->\n")
        _, end, after = rest.partition("<!-- end -->")
        if not end or start in after:
            raise LookupError(f"{page} needs one place for the table {name}.")
        text = f"{before}{start}{table}\n{end}{after}"
    return text


def fill(page: Path, tables: Mapping[str, str]) -> None:
    page.write_text(filled(page, tables), encoding="utf-8")
