"""Random numbers that depend only on the seed and a name, so that all policies see the same."""

import hashlib

import numpy as np
import pandas as pd
from numpy.typing import NDArray


def draws(names: pd.Series, seed: int, purpose: str) -> NDArray[np.float64]:
    """Draw a number from 0 to 1 for each name."""
    key = hashlib.sha256(f"{seed} {purpose}".encode()).hexdigest()[:16]
    hashes = pd.util.hash_array(names.to_numpy(object), hash_key=key, categorize=False)
    return np.asarray((hashes >> np.uint64(11)) / 2**53)


def ranks(names: pd.Series, seed: int, purpose: str) -> pd.Series:
    """Spread the distinct names evenly over 0 to 1 in random order, so shares come out exact."""
    distinct = names.drop_duplicates()
    order = pd.Series(draws(distinct, seed, purpose), distinct).rank(method="first")
    return names.map((order - 0.5) / len(distinct)).astype(float)
