"""Kubernetes objects in YAML or JSON: many to a file, in lists, or in a folder."""

import re
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, NoReturn

import yaml

from sim.io.files import read_bytes, read_text
from sim.io.quantities import NOT_A_QUANTITY, quantity
from sim.io.yaml_file import YamlFile, is_null
from sim.model.errors import InputError, suggest

_SUFFIXES = {".yaml", ".yml", ".json"}


class Field:
    """A value in a manifest. An absent one is false, and errors give its parent's line."""

    def __init__(self, file: YamlFile, node: yaml.Node, name: str, present: bool = True) -> None:
        self._file = file
        self._node = node
        self._present = present and not is_null(node)
        self.name = name

    def __bool__(self) -> bool:
        return self._present

    def __getitem__(self, key: str) -> "Field":
        node = self._mapping().get(key)
        return Field(self._file, node or self._node, key, node is not None)

    @property
    def where(self) -> str:
        return self._file.where(self._node)

    def stop(self, what: str) -> NoReturn:
        self._file.stop(self._node, what)

    def _mapping(self) -> dict[str, yaml.Node]:
        return self._file.mapping(self._node, self.name) if self else {}

    def only(self, *known: str) -> "Field":
        """Refuse any key that is not `known`, and return this field."""
        if self:
            self._file.fields(self._node, self.name, known, f" in {self.name}")
        return self

    def others(self, *known: str) -> list["Field"]:
        """Return the fields under keys that are not `known`, except nulls and empty lists."""
        return [
            self[key]
            for key, node in self._mapping().items()
            if key not in known
            and (node.value or isinstance(node, yaml.MappingNode))
            and not is_null(node)
        ]

    def items(self) -> list["Field"]:
        if self and not isinstance(self._node, yaml.SequenceNode):
            self.stop(f"{self.name} must be a list.")
        nodes = self._node.value if self else []
        return [Field(self._file, node, f"an item of {self.name}") for node in nodes]

    def text(self) -> str:
        return self._file.text(self._node, self.name) if self else ""

    def plain(self) -> Any:
        """Return all that it holds as dicts, lists and single values."""
        return self._file.value(self._node) if self else None

    def flat(self) -> str:
        """Return all that it holds as one line, which neither layout nor order changes."""
        return _flat(self._file.value(self._node)) if self else ""

    def required(self) -> str:
        return self.text() or self.stop(f"{self.name} is missing.")

    def reference(self) -> str:
        """Return the name of another object, or "" if the field is absent."""
        if not re.fullmatch(r"[\w.-]*", text := self.text(), re.ASCII):
            self.stop(f"{self.name}: {text!a} is not a name. Use letters, digits, - and dots.")
        return text

    def choice(self, options: Iterable[str]) -> str:
        """Return one of `options`: the first, if the field is absent."""
        names = list(options)
        if (text := self.text() or names[0]) not in names:
            self.stop(f"{self.name}: {text} is not known. {suggest(text, names)}")
        return text

    def quantity(self) -> Fraction:
        """Parse a Kubernetes quantity, such as `8`, `"1k"`, `500m` or `2e3`."""
        amount = quantity(self.required())
        if amount is None:
            self.stop(f"{self.name}: {self.text()} {NOT_A_QUANTITY}")
        return amount

    def embedded(self) -> list["Field"]:
        """Parse this field's text as YAML, keeping the line numbers of the outer file."""
        above = "\n" * (self._node.start_mark.line + 1)
        self.text()  # refuses anything but a single value
        return _manifests(self._file.path, above + self._node.value)


def _flat(value: object) -> str:
    if isinstance(value, dict):
        pairs = (f"{key}: {_flat(own)}" for key, own in value.items() if own not in (None, []))
        return "{" + ", ".join(sorted(pairs)) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(sorted(map(_flat, value))) + "]"
    return str(value).lower() if isinstance(value, bool) else str(value).strip()


def _manifests(path: Path, text: str) -> list[Field]:
    file = YamlFile(path, text)
    return [Field(file, node, "a manifest") for node in file.documents]


def objects_in(path: Path) -> Iterator[tuple[str, Field]]:
    """Yield each object with its kind. A folder is read recursively, except for hidden names."""
    files = [path]
    if path.is_dir():
        found = (file for file in path.rglob("*") if file.suffix.lower() in _SUFFIXES)
        shown = (file for file in found if "/." not in f"/{file.relative_to(path).as_posix()}")
        files = sorted(filter(Path.is_file, shown))
        if not files:
            raise InputError(f"{path} holds no .yaml, .yml or .json file.")
    for file in files:
        data = read_bytes(file)
        if file is path or data.strip():
            for root in _manifests(file, read_text(file, data)):
                yield from _unlisted(root, "Kustomization" if file.stem == "kustomization" else "")


def _unlisted(item: Field, implied: str, depth: int = 0) -> Iterator[tuple[str, Field]]:
    """Yield an object, or the items of a list such as `ClusterQueueList`, with their kind."""
    kind = item["kind"].text() or implied or item["kind"].required()
    if not kind.endswith("List") or (item["spec"] and not item["items"]):
        yield kind, item
    elif depth > 5:
        item.stop("lists are nested too deeply.")
    else:
        for inner in item["items"].items():
            yield from _unlisted(inner, kind.removesuffix("List"), depth + 1)
