"""What each job asks for besides whole GPUs."""

import numpy as np
import pandas as pd

_BLANKS = {"cpus": 0, "nice": 0, "gpu_fraction": 0.0, "array": "", "reservation": ""}


def with_amounts(jobs: pd.DataFrame) -> pd.DataFrame:
    """Turn the optional columns that the trace has into the fields of a Job."""
    filled = {
        name: jobs[name].fillna(blank).astype("string" if blank == "" else type(blank))
        for name, blank in _BLANKS.items()
        if name in jobs
    }
    if "memory_gb" in jobs:
        filled["memory_mb"] = np.round(jobs.memory_gb.fillna(0) * 1024).astype("int64")
    return jobs.assign(**filled)
