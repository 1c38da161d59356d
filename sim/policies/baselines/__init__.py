"""Policies from the literature, written against `sim.policies` alone. See docs/baselines.md."""
