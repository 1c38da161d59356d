"""A cell: one policy under one configuration."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from sim.config import paths, presets
from sim.config.policy_choice import ChosenPolicy, build_policy
from sim.config.schema import Config
from sim.io.encoding import collect_warnings
from sim.io.inputs import note_input
from sim.model import keys
from sim.policies import loading
from sim.policies.base import Policy

Progress = Callable[[float], None]
"""Receives the share of the work that is done."""


def within(progress: Progress, start: float, end: float) -> Progress:
    """Report on one part of the work, which takes `progress` from `start` to `end`."""
    return lambda share: progress(start + share * (end - start))


@dataclass(frozen=True)
class Cell:
    label: str
    config: Config
    written: Mapping[str, Any]
    """The same keys as a user would write them, to store and to fingerprint."""
    varied: Mapping[str, Any] = field(default_factory=dict)
    """The keys in which it differs from the other cells of a comparison."""
    given: Policy | loading.Maker | None = None
    """A policy passed from Python, in place of the configuration's `_target_`."""
    policy_label: str | None = None
    """The policy's own label, if the cells differ in policy."""
    is_incumbent: bool = False
    arguments: tuple[str, ...] | None = None
    """The arguments that would repeat the command that it belongs to."""
    warnings: list[str] = field(default_factory=list, compare=False)
    """About the encodings of the files that its configuration and its policy were read from."""

    @classmethod
    def parse(cls, label: str, written: Mapping[str, Any], **fields: Any) -> "Cell":
        """Make a cell from composed keys. This is the one place where they are parsed."""
        for path in paths.files_in(written):  # even those that only a worker will read
            note_input(path)
        with collect_warnings(list(fields.pop("warnings", ()))) as warnings:
            return cls(label, Config.parse("", written), written, warnings=warnings, **fields)

    @property
    def has_plug_in(self) -> bool:
        """Whether its policy is a user's, loaded by name."""
        return self.given is None and not loading.is_built_in(self.config.policy[loading.TARGET])

    def new_policy(self) -> Policy:
        """Build a fresh policy, so that no replay inherits another's state."""
        with collect_warnings(self.warnings):
            return build_policy(self.label, self.config.policy, self.given)

    def with_policy(self, policy: ChosenPolicy) -> "Cell":
        values = policy.values | policy.changes
        return replace(
            self,
            label=policy.label,
            config=self.config.replace(policy=values),
            written={**self.written, "policy": values},
            varied={"policy": policy.name},
            given=policy.given,
            warnings=list(self.warnings),
        )

    def with_keys(self, values: Mapping[str, Any]) -> "Cell":
        """The cell with other values of these dotted keys."""
        written = dict(self.written)
        for key, value in values.items():
            written = presets.overlay(written, presets.nested(key, value))
        return replace(self, written=written, config=Cell.parse(self.label, written).config)

    def memory_s(self) -> int:
        policy = self.new_policy()
        with loading.blamed_on(policy, lambda: f"Policy {self.label}"):
            return keys.integer(f"Policy {self.label}: memory_s", policy.memory_s, 0)

    def metric_functions(self) -> dict[str, Any]:
        """Return the user's metrics by name, loading those that are given as text."""
        return {
            name: loading.load("metrics", given) if isinstance(given, str) else given
            for name, given in self.config.metrics.items()
        }

    def plain_config(self) -> dict[str, Any]:
        return dict(as_plain(self.written))


def as_plain(value: Any) -> Any:
    """Convert a value to the types that YAML can hold."""
    if isinstance(value, Mapping):
        return {str(key): as_plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_plain(item) for item in value]
    if inspect.isfunction(value):
        return f"{value.__module__}.{value.__qualname__}"
    if hasattr(value, "total_seconds"):
        return f"{value.total_seconds():.0f}s"
    value = value.item() if type(value).__module__ == "numpy" and value.ndim == 0 else value
    return value if type(value) in (str, int, float, bool, type(None)) else str(value)
