"""The models that a trace's jobs are assumed to train, chosen by name or by the job's size."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sim.io.table import plain
from sim.io.yaml_file import read_yaml
from sim.model.errors import InputError
from sim.model.schema import by_name, group_of, key, whole
from sim.network.hardware import Hardware
from sim.network.training import ModelKeys, Training, plan

BUILT_IN = read_yaml(Path(__file__).with_name("profiles.yaml"))
_ALL_NULL = Training.model_construct()


class ProfileKeys(ModelKeys):
    min_gpus: int | None = key(None, whole(1), "The smallest job that is assumed to train it.")


class Profile:
    """A model that jobs are assumed to train. Without `min_gpus`, only jobs that name it do."""

    def __init__(self, name: str, keys: ProfileKeys) -> None:
        self.name, self.min_gpus = name, keys.min_gpus
        self.fields = {k: value for k, value in keys if value is not None and k != "min_gpus"}

    def on(self, gpus: int, hardware: Hardware) -> Training:
        try:
            return plan(_ALL_NULL.replace(**self.cut_to(gpus)), hardware)
        except InputError as error:
            raise InputError(f"assume.profiles.{self.name}: {error}") from error

    def cut_to(self, gpus: int) -> dict[str, Any]:
        """Return the keys on `gpus` GPUs, with each degree of parallelism cut to a divisor."""
        fields, left = dict(self.fields), gpus
        if fields.get("ep", 1) > 1:
            fields.setdefault("experts", math.lcm(fields["ep"], 8))
        for degree in ("tp", "pp", "cp"):
            fields[degree] = math.gcd(fields.get(degree, 1), left)
            left //= fields[degree]
        fields["ep"] = math.gcd(fields.get("ep", 1), left)
        return fields | {"gpus": gpus}


def parse_profiles(key: str, value: object) -> tuple[Profile, ...]:
    entries = by_name(group_of(ProfileKeys)).read(key, value)
    profiles = tuple(Profile(name, keys) for name, keys in entries.items())
    if not any(profile.min_gpus == 1 for profile in profiles):
        raise InputError(f"{key} needs a profile with min_gpus=1.")
    return profiles


def by_size(profiles: tuple[Profile, ...]) -> list[Profile]:
    """Sort the profiles that have a `min_gpus` by it. Of two with the same, the later wins."""
    sized = {profile.min_gpus: profile for profile in profiles if profile.min_gpus}
    return [sized[least] for least in sorted(sized)]


def find(profiles: tuple[Profile, ...], model: str) -> Profile | None:
    """Find a profile whatever its spelling: `Llama3-70B` names `llama3_70b`."""
    return next((profile for profile in profiles if plain(profile.name) == plain(model)), None)


def assign(jobs: pd.DataFrame, profiles: tuple[Profile, ...]) -> list[Profile]:
    """Return each job's profile: the one that its `model` names, or else the one for its size."""
    sized = by_size(profiles)
    steps = np.searchsorted([profile.min_gpus or 0 for profile in sized], jobs.gpus, "right") - 1
    models = jobs.model.fillna("").tolist()
    named = {model: find(profiles, model) for model in set(models) if model}
    return [named.get(model) or sized[step] for model, step in zip(models, steps, strict=True)]
