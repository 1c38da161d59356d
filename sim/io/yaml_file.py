"""Reads YAML as a tree of nodes, so that names stay text and errors can give a line."""

import re
import unicodedata
from collections.abc import Collection
from functools import lru_cache
from pathlib import Path
from typing import Any, NoReturn

import yaml

from sim.io.files import read_text
from sim.model.errors import InputError, suggest

MAX_ENTRIES = 500_000
"""Counted with aliases expanded, so that it stops a file that would expand without end."""
MAX_BYTES = 20 * 10**6


def read_yaml(path: Path) -> dict[str, Any]:
    """Load a trusted file that comes with the package, without checks."""
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # ten times as fast, where it is built
    return dict(yaml.load(path.read_text(encoding="utf-8"), loader))


@lru_cache(maxsize=4)
def _compose(text: str) -> list[yaml.Node]:
    """Cached, because manifests are slow to parse and are read each time a policy is built."""
    return [node for node in yaml.compose_all(text, yaml.SafeLoader) if not is_null(node)]


class YamlFile:
    """The documents of a file, or of `text` taken from it, and checked access to their nodes."""

    def __init__(self, path: Path, text: str | None = None) -> None:
        self.path = path
        self._entries = 0
        text = read_text(path) if text is None else text
        if len(text) > MAX_BYTES:
            raise InputError(f"{path} is over {MAX_BYTES // 10**6} MB, the limit for YAML.")
        is_json = text.lstrip().startswith("{")  # JSON may be indented with tabs, and YAML may not
        try:
            self.documents = _compose(text.replace("\t", " ") if is_json else text)
        except yaml.MarkedYAMLError as error:
            line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
            hint = " Indent with spaces, not tabs." if "\\t" in str(error.problem) else ""
            if (place := text.find("\u00a0")) >= 0:
                number = text.count("\n", 0, place) + 1
                hint += f" Line {number} has a no-break space, which YAML takes for a letter."
            raise InputError(f"{path}{line}: not valid YAML: {error.problem}.{hint}") from error
        except (yaml.YAMLError, RecursionError) as error:
            raise InputError(f"{path} is not valid YAML: {error}") from error

    @property
    def root(self) -> yaml.Node:
        """The file's only document."""
        if not self.documents:
            raise InputError(f"{self.path} is empty.")
        for second in self.documents[1:]:
            self.stop(second, "a second YAML document starts here; only one is allowed.")
        return self.documents[0]

    def where(self, node: yaml.Node) -> str:
        return f"{self.path}, line {node.start_mark.line + 1}"

    def stop(self, node: yaml.Node, what: str) -> NoReturn:
        raise InputError(f"{self.where(node)}: {what}")

    def text(self, node: yaml.Node, what: str) -> str:
        if not isinstance(node, yaml.ScalarNode):
            self.stop(node, f"{what} must be a single value.")
        return unicodedata.normalize("NFC", node.value.strip())

    def value(self, node: yaml.Node, depth: int = 0) -> object:
        """Return the node as plain data."""
        self._entries += 1
        if depth > 20 or self._entries > MAX_ENTRIES:
            self.stop(node, "this value is too large or too deeply nested.")
        if isinstance(node, yaml.MappingNode):
            items = self.mapping(node, "it").items()
            return {key: self.value(item, depth + 1) for key, item in items}
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item, depth + 1) for item in node.value]
        if re.fullmatch(r"[-+]?(?:0\d+|[\d.]+:[\d:.]+)", node.value):
            return node.value  # YAML 1.1 would read 010 as 8, and 1:30 as 90
        try:
            return yaml.SafeLoader("").construct_object(node)
        except (yaml.YAMLError, ValueError) as error:
            self.stop(node, f"this value cannot be read: {error}")

    def values(self, what: str, known: Collection[str] | None = None) -> dict[str, Any]:
        """Return the whole file as plain data by key. Given `known`, it may have no other keys."""
        nodes = self.fields(self.root, what, known)
        return {key: self.value(node) for key, node in nodes.items()}

    def fields(
        self, node: yaml.Node, what: str, known: Collection[str] | None, inside: str = ""
    ) -> dict[str, yaml.Node]:
        """Like `mapping`, but null is empty, and a key that is not `known` is an error."""
        nodes = {} if is_null(node) else self.mapping(node, what)
        for key, value in nodes.items():
            if known is not None and key not in known:
                self.stop(value, f"unknown key {key}{inside}. {suggest(key, known)}")
        return nodes

    def mapping(self, node: yaml.Node, what: str, depth: int = 0) -> dict[str, yaml.Node]:
        """Return the values by key, with `<<` merged in. A repeated key is an error."""
        if not isinstance(node, yaml.MappingNode):
            self.stop(node, f"{what} must be a mapping, written as `name: value`.")
        self._entries += len(node.value) + 1
        if self._entries > MAX_ENTRIES or depth > 20:
            self.stop(node, f"aliases expand to more than {MAX_ENTRIES:,} entries.")
        own: dict[str, yaml.Node] = {}
        merged: dict[str, yaml.Node] = {}
        for key, value in node.value:
            name = self.text(key, "a name")
            if key.tag.endswith(":merge"):
                for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    merged = self.mapping(source, what, depth + 1) | merged
            elif name in own:
                self.stop(key, f"{name} appears twice.")
            else:
                own[name] = value
        return merged | own


def is_null(node: yaml.Node) -> bool:
    return str(node.tag).endswith(":null")
