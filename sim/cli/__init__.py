"""The `schedsim` command: one thin file for each verb. Only this package imports Hydra."""
