"""A cell as slurm.conf lines and sacctmgr commands."""
