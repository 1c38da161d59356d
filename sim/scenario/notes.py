"""What a scenario assumed and what it warns of, collected for the report."""

from dataclasses import dataclass, field


@dataclass
class Notes:
    assumptions: list[dict[str, str]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    skipped: dict[str, int] = field(default_factory=dict)
    """Jobs of the trace that an assumption took out of the replay, by reason."""
    generated: int = 0
    """Jobs that an assumption added."""

    def skip(self, reason: str, count: int) -> None:
        if count:
            self.skipped[reason] = count

    def assume(self, key: str, text: str) -> None:
        """Note an assumption, with the key that changes it."""
        self.assumptions.append({"key": key, "text": text})
