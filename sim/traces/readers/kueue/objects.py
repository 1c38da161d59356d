"""The Kubernetes objects in a large export, as plain data in which every scalar is text."""

import json
import re
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, NoReturn

import yaml

from sim.io.files import check_rows
from sim.io.quantities import NOT_A_QUANTITY, quantity
from sim.model.errors import InputError
from sim.traces.records import Content

_BULKY = ("managedFields", "annotations", "env", "volumes", "volumeMounts", "command", "args")
"""Keys that are never read, and are dropped while parsing to save memory."""
_NULLS = ("", "~", "null", "Null", "NULL")
_SPACE = re.compile(r"\s*")


class Value:
    """A part of an object. An absent one is false, and errors name the object's entry."""

    __slots__ = ("_data", "_where", "name")

    def __init__(self, data: Any, name: str, where: str) -> None:
        self._data = data
        self._where = where
        self.name = name

    def __bool__(self) -> bool:
        return bool(self._data)

    def __getitem__(self, key: str) -> "Value":
        return Value(self._mapping().get(key), key, self._where)

    def stop(self, what: str) -> NoReturn:
        raise InputError(f"{self._where}: {what}")

    def _mapping(self) -> dict[str, Any]:
        if self._data is not None and not isinstance(self._data, dict):
            self.stop(f"{self.name} must be a mapping.")
        return self._data or {}

    def fields(self) -> list["Value"]:
        return [self[key] for key in self._mapping()]

    def items(self) -> list["Value"]:
        if self._data is not None and not isinstance(self._data, list):
            self.stop(f"{self.name} must be a list.")
        return [Value(one, f"an item of {self.name}", self._where) for one in self._data or ()]

    def text(self) -> str:
        if isinstance(self._data, dict | list):
            self.stop(f"{self.name} must be a single value.")
        return "" if self._data is None else str(self._data).strip()

    def required(self) -> str:
        return self.text() or self.stop(f"{self.name} is missing.")

    def quantity(self) -> Fraction:
        amount = quantity(self.required())
        if amount is None:
            self.stop(f"{self.name} {self.text()[:60]!r} {NOT_A_QUANTITY}")
        return amount

    def count(self) -> int:
        if (amount := self.quantity()).denominator != 1:
            self.stop(f"{self.name} {self.text()!r} is not a whole number.")
        return int(amount)


def objects(content: Content) -> Iterator[tuple[int, str, Value]]:
    """Yield each object with its number and its kind. Lists and arrays give their items."""
    source = content.data.decode()
    documents = (_json if content.is_json else _yaml)(source, content.name)
    listed = (
        item
        for document in documents
        for one in (document if isinstance(document, list) else [document])
        if one is not None
        for item in _unlisted(one)
    )
    for number, (data, implied) in enumerate(listed, 1):
        check_rows(number, content.name)
        item = Value(data, "an object", f"{content.name}, entry {number}")
        yield number, item["kind"].text() or implied or item["kind"].required(), item


def _unlisted(data: Any) -> list[tuple[Any, str]]:
    """The object, or the items of a list, each with the kind that the list implies."""
    if not (isinstance(data, dict) and isinstance(data.get("items"), list)):
        return [(data, "")]
    return [(item, str(data.get("kind") or "").removesuffix("List")) for item in data["items"]]


def _slim(mapping: dict[str, Any]) -> dict[str, Any]:
    for key in _BULKY:
        mapping.pop(key, None)
    return mapping


def _json(source: str, name: str) -> Iterator[Any]:
    decoder = json.JSONDecoder(object_hook=_slim, parse_int=str, parse_float=str, strict=False)
    at = 0
    while (space := _SPACE.match(source, at)) and space.end() < len(source):
        try:
            document, at = decoder.raw_decode(source, space.end())
        except json.JSONDecodeError as error:
            why = "It is cut short" if error.pos >= len(source.rstrip()) else error.msg
            raise InputError(f"{name}, line {error.lineno}: not valid JSON. {why}.") from error
        except RecursionError as error:
            raise InputError(f"{name} is not valid JSON. It is nested too deeply.") from error
        yield document


def _yaml(source: str, name: str) -> Iterator[Any]:
    if space := re.search(r"(?m)^[ -]*[\w./-]*:?\u00a0", source):
        number = source.count("\n", 0, space.start()) + 1
        raise InputError(f"{name}, line {number}: YAML takes a no-break space for a letter.")
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    try:
        yield from _documents(yaml.parse(source, loader), name)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{name}{line}: not valid YAML: {error.problem}.") from error
    except yaml.YAMLError as error:
        raise InputError(f"{name} is not valid YAML: {error}") from error


def _documents(events: Iterator[Any], name: str) -> Iterator[Any]:
    """Build the data from the parser's events. A tree of nodes would take 100 times the file."""
    anchors: dict[str, Any] = {}
    open_: list[tuple[list[Any], str]] = []  # the children so far, and the anchor
    for event in events:
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            value = None if event.implicit[0] and event.value in _NULLS else event.value
            anchors[event.anchor or ""] = value
        elif isinstance(event, yaml.CollectionStartEvent):
            open_.append(([], event.anchor or ""))
            continue
        elif isinstance(event, yaml.CollectionEndEvent):
            value, anchor = open_.pop()
            if isinstance(event, yaml.MappingEndEvent):
                value = _paired(value, name, event)
            anchors[anchor] = value
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                _stop(name, event, f"*{event.anchor} names no anchor above it.")
            value = anchors[event.anchor]
        else:
            continue
        if open_:
            open_[-1][0].append(value)
        else:
            yield value


def _paired(children: list[Any], name: str, end: Any) -> dict[str, Any]:
    """A mapping from its keys and values in turn, with `<<` merged in."""
    mapping: dict[str, Any] = {}
    for key, value in zip(children[::2], children[1::2], strict=True):
        if not isinstance(key, str):
            _stop(name, end, "a key above this line is not a name.")
        if key in mapping:
            _stop(name, end, f"{key} appears twice above this line. Put --- between exports.")
        mapping[key] = value
    merged = mapping.pop("<<", [])
    for source in merged if isinstance(merged, list) else [merged]:
        if not isinstance(source, dict):
            _stop(name, end, "a << above this line merges something other than a mapping.")
        mapping = source | mapping
    return _slim(mapping)


def _stop(name: str, event: Any, what: str) -> NoReturn:
    raise InputError(f"{name}, line {event.start_mark.line + 1}: {what}")
