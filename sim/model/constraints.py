"""A job's `constraint`: the features or names of the nodes that it may use."""

import re
from collections.abc import Sequence

from sim.model.cluster import Node

_TOKEN = re.compile(r"[()&|!]|[^\s()&|!]+")
_DEEPEST = 50


def names_in(text: str) -> set[str]:
    return set(_TOKEN.findall(text)) - set("()&|!")


def nodes_matching(text: str, nodes: Sequence[Node]) -> frozenset[int]:
    """The numbers of the nodes that meet an expression like `(a100|h100)&!n7`.

    As in Slurm, `&` and `|` apply from left to right. Raises ValueError if it is malformed.
    """
    tokens, every = _TOKEN.findall(text)[::-1], frozenset(range(len(nodes)))

    def term(depth: int) -> frozenset[int]:
        if not tokens or depth > _DEEPEST or (token := tokens.pop()) in ")&|":
            raise ValueError(text)
        if token == "!":
            return every - term(depth + 1)
        if token != "(":
            return frozenset(n for n in every if token in (nodes[n].name, *nodes[n].features))
        inside = expression(depth + 1)
        if not tokens or tokens.pop() != ")":
            raise ValueError(text)
        return inside

    def expression(depth: int) -> frozenset[int]:
        found = term(depth)
        while tokens and tokens[-1] in "&|":
            found = found & term(depth) if tokens.pop() == "&" else found | term(depth)
        return found

    found = expression(0)
    if tokens:
        raise ValueError(text)
    return found
