"""Copies a paused replay, with a plug-in's state, so that the two go on independently.

`copy.deepcopy` would share closures, such as a sort key that reads `self`, and so let one replay
read the other's state without a sign. Pickling in memory can copy them, and is quicker.
"""

import io
import pickle
from collections.abc import Callable, Iterable, Mapping
from functools import cache, lru_cache, partial
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any, TypeVar

from sim.engine.jobs import Jobs
from sim.engine.records import Values
from sim.model.accounts import Account, Accounts
from sim.model.cluster import Cluster
from sim.model.job import Attempt, Job, Placement, Shape
from sim.model.limits import Limit
from sim.model.rules import Awaited, Repairs, Window
from sim.resources.amounts import NodeSet, Resources
from sim.resources.holdings import Reach
from sim.resources.packing import Packing
from sim.resources.placement import BestFit
from sim.resources.shapes import Shapes
from sim.resources.sizes import Sizes

Thing = TypeVar("Thing")

_SHARED = (
    *(Job, Jobs, Attempt, Shape, Shapes, Placement, Resources, NodeSet, Reach, Packing),
    *(Sizes, BestFit, Cluster, Account, Accounts, Repairs, Window, Awaited, Limit),
    *(type, ModuleType, io.IOBase),
)
"""What never changes during a replay, or is not the replay's to copy."""
_PLAIN = frozenset({int, float, str, bool, type(None), tuple})
_CACHED = type(cache(id))


def copy_of(thing: Thing, shared: Iterable[object], instead: Mapping[int, object]) -> Thing:
    """A copy that still refers to the `shared` objects, and has others `instead` of some, by id."""
    kept = {id(item): item for item in shared} | dict(instead)
    written = io.BytesIO()
    _Writer(written, kept).dump(thing)
    written.seek(0)
    copy: Thing = _Reader(written, kept).load()
    return copy


class _Writer(pickle.Pickler):
    def __init__(self, file: io.BytesIO, kept: dict[int, object]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._kept = kept
        self._originals: list[object] = []  # kept alive, so that no id is used twice

    def persistent_id(self, item: Any) -> int | None:
        kind = type(item)
        if kind in _PLAIN:
            return None
        if id(item) not in self._kept:
            if kind is Values:
                self._originals.append(item)
                self._kept[id(item)] = Values(item)
            elif isinstance(item, _SHARED) or kind is object or _is_plain_function(item):
                self._kept[id(item)] = item
            else:
                return None
        return id(item)

    def reducer_override(self, item: Any) -> Any:
        kind = type(item)
        if kind is FunctionType:
            rebuild = partial(_function_like, item)
            self._kept[id(rebuild)] = rebuild
            return rebuild, (item.__closure__, item.__defaults__)
        if kind is CellType:
            return CellType, (), [item.cell_contents], None, None, _fill
        if kind is MethodType:
            return MethodType, (item.__func__, item.__self__)
        if kind is _CACHED:
            return _cached, (item.__wrapped__, item.cache_parameters())
        return NotImplemented


class _Reader(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, kept: dict[int, object]) -> None:
        super().__init__(file)
        self._kept = kept

    def persistent_load(self, key: int) -> object:
        return self._kept[key]


def _is_plain_function(item: object) -> bool:
    """Whether it is a function that holds no state: none captured, and none as a default."""
    return type(item) is FunctionType and not (item.__closure__ or item.__defaults__)


def _function_like(function: FunctionType, closure: Any, defaults: Any) -> FunctionType:
    copy = FunctionType(function.__code__, function.__globals__, None, defaults, closure)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _fill(cell: CellType, contents: list[object]) -> None:
    (cell.cell_contents,) = contents


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)
