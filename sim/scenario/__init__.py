"""Turns config and a recorded workload into one that is ready to replay."""
