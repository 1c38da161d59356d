"""The vocabulary in which every configuration key is declared.

A `Kind` says which values a key takes, and a `Key` adds its default and its help. Keys are fields
of a `Group`, or of a policy's dataclass. Checks, defaults, `--help`, the reading of the
command line and the list of input files all follow from these declarations.
"""

import dataclasses
import inspect
import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, fields
from enum import Enum, auto
from functools import cache, partial
from typing import Any, Literal, NamedTuple, Self, TypeVar

import pydantic

from sim.model import keys
from sim.model.errors import InputError

T = TypeVar("T")


class Form(Enum):
    """How a value is written, and whether it names an input file."""

    VALUE = auto()
    """A number, word, list or mapping, in Hydra's grammar."""
    TEXT = auto()
    """Taken letter for letter, commas included: a name, a date or where to write."""
    NAMES = auto()
    """One list of names, with or without brackets. `007` stays text."""
    FILE = auto()
    """The path of an input. Commas separate files to compare."""
    FILES = auto()
    """The path of an input, or a list of them that are read as one."""
    PRESET = auto()
    """A preset's name, or else a YAML file or `FILE.py:Name`."""
    TARGETS = auto()
    """One list of `FILE.py:name` or importable names, with or without brackets."""


class Kind(NamedTuple):
    """The values that a key takes."""

    read: Callable[[str, Any], Any]
    """Takes the key's name and a value as written. Returns it typed, or raises InputError."""
    wording: str = ""
    """The unit, range or choices, for `--help`."""
    form: Form = Form.VALUE
    groups: tuple[type["Group"], ...] = ()
    """The groups that declare the keys below this one."""
    is_open: bool = False
    """Whether users add names of their own below this key."""
    nullable: bool = False
    null: Any = None
    """The typed value of null."""

    def or_null(self, meaning: Any = None) -> "Kind":
        return self._replace(nullable=True, null=meaning)


@dataclass(frozen=True, eq=False)
class Key:
    kind: Kind
    help: str
    default: Any = None
    """As a user would write it. A key whose default is null also takes null."""
    scope: Literal["cell", "comparison", "study"] = "cell"
    """What shares one value. A sweep may vary a comparison's key; a study's changes no replay."""
    verbs: Collection[str] = ()
    """The commands whose help lists it, if not all."""
    fallback: Any = None
    """For a key that a site's files can set: its value if neither they nor the user do."""

    def read(self, name: str, value: object) -> Any:
        if value is None and (self.default is None or self.kind.nullable):
            return self.kind.null
        return self.kind.read(name, value)


def key(default: Any, kind: Kind, help: str, **more: Any) -> Any:
    """Declare a field of a Group as a key. `more` has the other fields of `Key`."""
    field = pydantic.Field(default, validate_default=True)
    field.metadata.append(Key(kind, help, default, **more))
    return field


def policy_key(default: Any, kind: Kind, help: str, **more: Any) -> Any:
    """Declare a field of a policy as a key. Its `__post_init__` then calls `read_keys`."""
    return dataclasses.field(default=default, metadata={"key": Key(kind, help, default, **more)})


def site_key(fallback: Any, kind: Kind, help: str) -> Any:
    """Declare a policy's key whose default, null, leaves it to the site's files."""
    return policy_key(None, kind, help, fallback=fallback)


@cache
def key_name(field: str) -> str:
    """A duration's field ends in `_s` and its key does not, as the user writes the unit."""
    return re.sub("(?<!_per)_s$", "", field)


class Group(pydantic.BaseModel):
    """Keys that belong together, checked and typed. A field without `key()` is derived."""

    model_config = pydantic.ConfigDict(
        frozen=True, alias_generator=key_name, arbitrary_types_allowed=True, defer_build=True
    )

    @classmethod
    def parse(cls, name: str, values: object) -> Self:
        """Check `values` as the group called `name`. An absent key has its default."""
        given = keys.section(name, values, declared(cls))
        prefix = f"{name}." if name else ""
        try:
            group = cls.model_validate(dict(given), context=prefix)
        except pydantic.ValidationError as error:
            raise error.errors()[0]["ctx"]["error"] from None
        return group.completed(prefix, given)

    @pydantic.field_validator("*", mode="plain")
    @classmethod
    def _read(cls, value: object, info: pydantic.ValidationInfo) -> Any:
        name = key_name(str(info.field_name))
        return declared(cls)[name].read(f"{info.context or ''}{name}", value)

    def completed(self, prefix: str, given: Mapping[str, Any]) -> Self:
        """Check the keys against each other, and fill in what follows from them."""
        return self

    def replace(self, **values: Any) -> Self:
        """Return a copy with these typed values."""
        return self.model_copy(update=values)

    def as_dataclass(self, cls: type[T]) -> T:
        """Fill a dataclass from the fields of the same names."""
        names = (field.name for field in fields(cls))  # type: ignore[arg-type]
        return cls(**{name: getattr(self, name) for name in names})


@cache
def declared(owner: Any) -> dict[str, Key]:
    """Return the keys of a Group or a policy class by name, its own before the inherited ones."""
    if not issubclass(owner, Group):
        return {field.name: field.metadata["key"] for field in fields(owner)}
    return {
        key_name(field): note
        for base in owner.__mro__
        for field in inspect.get_annotations(base)
        if field in owner.model_fields
        for note in owner.model_fields[field].metadata
    }


def read_keys(policy: object, owner: type) -> dict[str, Any]:
    """Check a policy's values of the keys that the class `owner` declares. Return them typed."""
    own = declared(owner).items()
    return {name: key.read(f"policy.{name}", getattr(policy, name)) for name, key in own}


def every_key(owner: type, prefix: str = "") -> Iterator[tuple[str, Key]]:
    """Yield the keys at every depth, by their dotted names."""
    for name, declaration in declared(owner).items():
        yield prefix + name, declaration
        for group in declaration.kind.groups:
            yield from every_key(group, f"{prefix}{name}.")


def defaults(owner: type) -> dict[str, Any]:
    """Return every key's default, as a user would write it."""
    return {
        name: defaults(key.kind.groups[0]) if key.kind.groups else deepcopy(key.default)
        for name, key in declared(owner).items()
    }


def _span(least: float, most: float) -> str:
    low, high = (f"{bound:,f}".rstrip("0").rstrip(".") for bound in (least, most))
    return f"{low} to {high}" if most < 2**32 else f"{low} or more"


def whole(least: int, most: int = 2**53) -> Kind:
    return Kind(partial(keys.integer, least=least, most=most), f"whole, {_span(least, most)}")


def real(least: float, most: float = math.inf) -> Kind:
    return Kind(partial(keys.number, least=least, most=most), _span(least, most))


def one_of(*options: str, spelling: Callable[[Any], Any] = lambda value: value) -> Kind:
    """`spelling` turns the other ways to write an option into the listed one."""
    return Kind(lambda name, value: keys.choice(name, spelling(value), options), ", ".join(options))


def group_of(group: type[Group]) -> Kind:
    return Kind(group.parse, groups=(group,))


def by_name(kind: Kind, names: Collection[str] | None = None) -> Kind:
    """A mapping to values of one kind, from the user's own names or from some of `names`."""

    def read(name: str, value: object) -> dict[str, Any]:
        entries = keys.section(name, value, names).items()
        return {str(label): kind.read(f"{name}.{label}", entry) for label, entry in entries}

    return Kind(read, "by name", kind.form, is_open=True)


def by_team(kind: Kind) -> Kind:
    """A mapping from accounts' names, in which dots are part of the name. Null is no entry."""

    def entries(name: str, value: object) -> Iterator[tuple[str, Any]]:
        if not isinstance(value, Mapping):
            raise InputError(f"{name}={value} must name a team, like {name}.TEAM={value}.")
        for team, entry in value.items():
            if isinstance(entry, Mapping):
                yield from ((f"{team}.{rest}", own) for rest, own in entries(name, entry))
            elif entry is not None:
                yield keys.as_name(team), entry

    def read(name: str, value: object) -> dict[str, Any]:
        return {team: kind.read(f"{name}.{team}", own) for team, own in entries(name, value)}

    return Kind(read, f"by team, {kind.wording}", is_open=True)


FLAG = Kind(keys.flag, "true, false")
SHARE = real(0, 1)
DURATION = Kind(keys.duration, "a duration")
PERIOD = Kind(partial(keys.duration, positive=True), "a duration, 1s or more")
DURATION_OR_UNLIMITED = Kind(partial(keys.duration, unlimited=True), "a duration, or unlimited")
ANY = Kind(lambda name, value: value, "text")
PRESET = ANY._replace(wording="a name or a path", form=Form.PRESET)
WORD = Kind(lambda name, value: keys.as_name(value), "a name")
TEXT = WORD._replace(form=Form.TEXT)
INPUT = Kind(lambda name, value: keys.path(value), "a path", Form.FILE)
OUTPUT = INPUT._replace(form=Form.TEXT)
