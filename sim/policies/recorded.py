"""`policy=recorded`: the schedule that the trace recorded, in place of a simulated one."""

from collections.abc import Iterable
from dataclasses import dataclass

from sim.model.errors import PolicyError
from sim.policies.base import Decision, Policy
from sim.policies.view import View

NAME = "recorded"


@dataclass(kw_only=True, eq=False)
class Recorded(Policy):
    """Stands for what really happened. Its run is built from the trace, without the engine."""

    def schedule(self, view: View) -> Iterable[Decision]:
        raise PolicyError(f"Policy {NAME} decides nothing: it reads starts from the trace.")
