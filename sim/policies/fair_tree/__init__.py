"""Slurm's priority, Fair Tree, backfill and preemption. See docs/reference/slurm.md."""

from sim.policies.fair_tree.policy import FairTree

__all__ = ["FairTree"]
