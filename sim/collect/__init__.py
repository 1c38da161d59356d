"""Writes a site folder from a running Slurm cluster."""
