"""Turns a configuration and a recorded workload into a scenario that is ready to replay."""
