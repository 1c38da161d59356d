rule: slurm
