"""YAML read as a tree of nodes, so that names stay text and errors can give a line."""

import re
import unicodedata
from pathlib import Path
from typing import NoReturn

import yaml

from sim.io.files import read_bytes, read_text
from sim.model.errors import InputError

MAX_ENTRIES = 500_000
"""With aliases expanded: far above any real file, and it stops one that expands without end."""
MAX_BYTES = 20 * 10**6


class YamlFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.data = read_bytes(path)
        if len(self.data) > MAX_BYTES:
            raise InputError(f"{path} is over {MAX_BYTES // 10**6} MB, the limit for YAML.")
        self._entries = 0
        text = read_text(path, self.data)
        try:
            documents = [
                node for node in yaml.compose_all(text, yaml.SafeLoader) if not is_null(node)
            ]
        except yaml.MarkedYAMLError as error:
            line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
            hint = " Indent with spaces, not tabs." if "\\t" in str(error.problem) else ""
            if (place := text.find("\u00a0")) >= 0:
                number = text.count("\n", 0, place) + 1
                hint += f" Line {number} has a no-break space, which YAML takes for a letter."
            raise InputError(f"{path}{line}: not valid YAML: {error.problem}.{hint}") from error
        except (yaml.YAMLError, RecursionError) as error:
            raise InputError(f"{path} is not valid YAML: {error}") from error
        if not documents:
            raise InputError(f"{path} is empty.")
        if len(documents) > 1:
            self.stop(documents[1], "a second YAML document starts here; only one is allowed.")
        self.root: yaml.Node = documents[0]

    def where(self, node: yaml.Node) -> str:
        return f"{self.path}, line {node.start_mark.line + 1}"

    def stop(self, node: yaml.Node, what: str) -> NoReturn:
        raise InputError(f"{self.where(node)}: {what}")

    def text(self, node: yaml.Node, what: str) -> str:
        if not isinstance(node, yaml.ScalarNode):
            self.stop(node, f"{what} must be a single value.")
        return unicodedata.normalize("NFC", node.value.strip())

    def value(self, node: yaml.Node, depth: int = 0) -> object:
        """The node as plain data."""
        self._entries += 1
        if depth > 20 or self._entries > MAX_ENTRIES:
            self.stop(node, "this value is too large or too deeply nested.")
        if isinstance(node, yaml.MappingNode):
            return {
                key: self.value(item, depth + 1) for key, item in self.mapping(node, "it").items()
            }
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item, depth + 1) for item in node.value]
        if re.fullmatch(r"[-+]?(?:0\d+|[\d.]+:[\d:.]+)", node.value):
            return node.value  # YAML 1.1 would read 010 as 8, and 1:30 as 90
        try:
            return yaml.SafeLoader("").construct_object(node)
        except (yaml.YAMLError, ValueError) as error:
            self.stop(node, f"this value cannot be read: {error}")

    def mapping(self, node: yaml.Node, what: str, depth: int = 0) -> dict[str, yaml.Node]:
        """Values by key, with `<<` merged in. A repeated key is an error."""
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
