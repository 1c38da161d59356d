"""Kubernetes quantities, such as `8`, `1k`, `500m`, `2e3` or `36Gi`."""

import re
from fractions import Fraction
from functools import lru_cache

_QUANTITY = re.compile(r"\+?(\d{1,30}\.?\d{0,30}|\.\d{1,30})([eE][+-]?\d{1,2})?([A-Za-z]*)")
_MULTIPLES = {
    **{name: Fraction(1000) ** power for power, name in enumerate([*"num", "", *"kMGTPE"], -3)},
    **{f"{name}i": Fraction(1024) ** power for power, name in enumerate("KMGTPE", 1)},
}
NOT_A_QUANTITY = "is not a quantity like 8, 1k or 500m."


@lru_cache(maxsize=4096)
def quantity(text: str) -> Fraction | None:
    """Return the amount, or None if the text is anything else."""
    match = _QUANTITY.fullmatch(text)
    if not match or match[3] not in _MULTIPLES or (match[2] and match[3]):
        return None
    return Fraction(match[1] + (match[2] or "")) * _MULTIPLES[match[3]]
