"""`objective=min:KEY`: a varied key as the objective, and the cells that such a search adds."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from sim.config.cell import Cell
from sim.config.combination import spelled
from sim.config.policy_choice import choose_policy
from sim.config.site import SHARED_WITH_POLICY
from sim.model import keys
from sim.model.errors import InputError, some_of

ADDED_NODES = "cluster.add.nodes"
_RIVALS = ("easy", "fair_share")
"""The policies that stand beside a purchase, if the user names only one."""


class Goal(NamedTuple):
    """The least or the most of a key."""

    key: str
    is_least: bool
    values: list[Any]
    """As the cells have them, from the most wanted to the least."""

    def __str__(self) -> str:
        return f"{'min' if self.is_least else 'max'}:{self.key}"


def goal_of(cells: Sequence[Cell]) -> Goal | None:
    """Return None unless the objective is a key. A metric's name has no dot before its group."""
    text = str(cells[0].config.objective).strip()
    way, key = (text[:3], text[4:].strip()) if text[:4] in ("min:", "max:") else ("", text)
    varied = dict.fromkeys(name for cell in cells for name in cell.varied if name != "policy")
    if key not in varied and "." not in key.partition("[")[0]:
        return None
    if key not in varied:
        others = f" These vary: {some_of(varied)}." * bool(varied)
        raise InputError(
            f"objective={text} needs {key} to have several values, like {key}='range(0,33)'."
            + others
        )
    if not way:
        raise InputError(f"Say which way {key} is better: objective=min:{key} or max:{key}.")
    if key == "seed":
        raise InputError("A seed is a sample of a setting, and never one to choose.")
    given = {spelled(cell.varied[key]): cell.varied[key] for cell in cells if key in cell.varied}
    values = sorted(given.values(), key=lambda value: amount_of(key, value), reverse=way == "max")
    return Goal(key, way == "min", values)


def amount_of(key: str, value: object) -> float:
    """The size of a number, a percentage or a duration."""
    with suppress(InputError):
        return (
            keys.share(key, value) if str(value).endswith("%") else keys.number(key, value, -1e18)
        )
    with suppress(InputError):
        return keys.duration(key, value, unlimited=True)
    raise InputError(
        f"To be the objective, {key} needs numbers or durations, and {spelled(value)} is neither."
    )


def with_other_policies(cells: Sequence[Cell], goal: Goal) -> tuple[list[Cell], list[Cell]]:
    """Return the cells, and further ones: other policies, on the cluster without a purchase.

    There are none unless the search is for the least of a `cluster` key, and nothing else varies.
    """
    searched = [cell for cell in cells if goal.key in cell.varied]
    is_alone = all(cell.varied.keys() <= {"policy", "seed", goal.key} for cell in searched)
    if not (goal.is_least and goal.key.startswith("cluster.") and is_alone) or any(
        cell.policy_label for cell in searched
    ):
        return list(cells), []
    present = {cell.varied["policy"] for cell in cells}
    others = [
        _under(name, cell, {ADDED_NODES: 0} if goal.key == ADDED_NODES else {})
        for name in _RIVALS
        for cell in searched
        if name not in present and cell.varied[goal.key] == goal.values[0]
    ]
    return [replace(cell, policy_label=cell.varied["policy"]) for cell in cells], others


def _under(name: str, cell: Cell, changes: dict[str, int]) -> Cell:
    """The cell under another policy, with its default keys and the same limits of the site."""
    files = {f"site.{key}": getattr(cell.config.site, key) for key in SHARED_WITH_POLICY}
    kept = cell.with_keys({key: str(path) for key, path in files.items() if path} | changes)
    varied = {**cell.varied, **changes, "policy": name}
    rest = (f"{key}={spelled(value)}" for key, value in varied.items() if key != "policy")
    return replace(
        kept.with_policy(choose_policy(name)),
        label=" ".join([name, *rest]),
        varied=varied,
        policy_label=name,
        is_incumbent=False,
    )
