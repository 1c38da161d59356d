"""Writes measured tables into the Markdown pages that show them."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path


def markdown(header: Iterable[str], rows: Iterable[Iterable[str]], labels: int = 1) -> str:
    header = list(header)
    rule = ["---"] * labels + ["--:"] * (len(header) - labels)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))


def fill(page: Path, tables: Mapping[str, str]) -> None:
    """Put each table between the comment that has its name and the next `<!-- end -->`."""
    text = page.read_text(encoding="utf-8")
    for name, table in tables.items():
        start = f"<!-- {name} -->\n"
        text, found = re.subn(f"(?s){start}.*?(?=<!-- end -->)", f"{start}{table}\n", text)
        if found != 1:
            raise LookupError(f"{page} needs one place for the table {name}.")
    page.write_text(text, encoding="utf-8")
