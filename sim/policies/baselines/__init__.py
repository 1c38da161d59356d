"""Policies from the literature, written against `sim.policies` alone."""
