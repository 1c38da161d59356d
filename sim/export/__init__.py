"""Turns a cell into settings for Slurm or Kueue, and measures what that loses."""
