"""Valid and distinct Kubernetes names for accounts."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

LABEL = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")
"""The strictest form of name. Jobs name their LocalQueue in a label, which is no longer."""
_DIGEST_CHARACTERS = 10


def kubernetes_names(paths: Iterable[str]) -> dict[str, str]:
    """`a/b` gives `a-b`. A name that is changed more, or is not alone, ends in a digest of its own.

    The blank path is the root of the tree.
    """
    plain = {path: path.replace("/", "-") or "all" for path in paths}
    counts = Counter(plain.values())
    names = {
        path: name if LABEL.fullmatch(name) and counts[name] == 1 else _with_digest(path, name)
        for path, name in plain.items()
    }
    counts = Counter(names.values())  # an account may be named as another's digest came out
    return {
        path: _with_digest(path, name) if counts[name] > 1 and name == plain[path] else name
        for path, name in names.items()
    }


def _with_digest(path: str, name: str) -> str:
    letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    stem = re.sub(r"[^a-z0-9]+", "-", letters).strip("-")[: 62 - _DIGEST_CHARACTERS].rstrip("-")
    digest = hashlib.sha256(path.encode(errors="replace")).hexdigest()[:_DIGEST_CHARACTERS]
    return f"{stem or 'account'}-{digest}"
