"""One policy under one configuration."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from sim.config.settings import Settings, parse
from sim.io.encoding import collect_warnings
from sim.model import keys
from sim.policies import loading
from sim.policies.base import Policy

Progress = Callable[[float], None]
"""Is told the share of the work that is done."""


@dataclass(frozen=True)
class Cell:
    label: str
    config: Mapping[str, Any]
    varied: Mapping[str, Any] = field(default_factory=dict)
    """The keys that tell it from the other cells of a comparison."""
    given: Policy | loading.Maker | None = None
    """A policy passed from Python, in place of the configuration's `_target_`."""
    policy_label: str | None = None
    """Where policies vary: this one's label, which also tells apart two settings of one."""
    arguments: tuple[str, ...] | None = None
    """Those of the command that it is a cell of, as they would be typed."""
    warnings: list[str] = field(default_factory=list, compare=False)
    """About the encodings of the files that its configuration and its policy were read from."""

    def settings(self) -> Settings:
        with collect_warnings(self.warnings):
            return parse(self.config)

    def new_policy(self) -> Policy:
        """Always a fresh one, so that no replay inherits another's state."""
        if isinstance(self.given, Policy):
            with loading.blamed_on(self.given, lambda: f"Policy {self.label}, when copied,"):
                return copy.deepcopy(self.given)
        values = self.config["policy"]
        with collect_warnings(self.warnings):
            return loading.construct(self.given or loading.locate(values[loading.TARGET]), values)

    def memory_s(self) -> int:
        policy = self.new_policy()
        with loading.blamed_on(policy, lambda: f"Policy {self.label}"):
            return keys.integer(f"Policy {self.label}: memory_s", policy.memory_s, 0)

    def plain_config(self) -> dict[str, Any]:
        return dict(as_plain(self.config))


def as_plain(value: Any) -> Any:
    """What YAML can hold."""
    if isinstance(value, Mapping):
        return {str(key): as_plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_plain(item) for item in value]
    if hasattr(value, "total_seconds"):
        return f"{value.total_seconds():.0f}s"
    value = value.item() if type(value).__module__ == "numpy" and value.ndim == 0 else value
    return value if type(value) in (str, int, float, bool, type(None)) else str(value)
