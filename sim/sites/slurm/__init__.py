"""Reads the configuration and listings of Slurm."""
