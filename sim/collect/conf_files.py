"""Copies Slurm's configuration: whole in one file, and without comments or secrets."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from sim.io.files import read_text
from sim.model.errors import InputError, some_of
from sim.sites.slurm.conf import SlurmConf

SETTING = re.compile(r"([A-Za-z][\w.\[\]]*) *= ?(.*)")
"""A line of `scontrol show config`."""

_USUAL_PLACES = ("/etc/slurm/slurm.conf", "/run/slurm/conf/slurm.conf")
"""The second is where slurmd keeps its copy, on a site that hands out no files."""
_SECRET_KEY = re.compile(
    r"pass$|passw|token|secret|privatekey|^auth(?:info|altparameters)|^jobcomp(?:loc|params)"
    r"|^(?:accountingstorage|tls|certmgr|certgen)parameters",
    re.IGNORECASE,
)
_SECRET_VALUE = re.compile(r"://\S*@|(?:passw(?:or)?d|token|secret)\w*=", re.IGNORECASE)


def find_slurm_conf(controllers_path: str) -> Path:
    """Look where Slurm's own commands would, and first where the controller has its file."""
    chosen = os.environ.get("SLURM_CONF")
    places = [chosen] if chosen else [*filter(None, [controllers_path]), *_USUAL_PLACES]
    for place in places:
        if os.path.isfile(place):  # noqa: PTH113, as Path's raises in a closed folder
            return Path(place)
    raise InputError(f"It is not at {some_of(dict.fromkeys(places))}. Set SLURM_CONF to its path.")


def self_contained(path: Path) -> str:
    """Rewrite a file of `Key=value` lines, with those of its Include files in their place."""
    lines = SlurmConf(path).lines
    sources = "\n".join(map(read_text, dict.fromkeys(line.path for line in lines)))
    spelled = {key.lower(): key for key in re.findall(r"([\w.]+)\s*=", re.sub("#.*", "", sources))}
    public = (
        [(spelled.get(k, k), v) for k, v in line.values.items() if not _is_secret(k, v)]
        for line in lines
    )
    return "".join(conf_line(pairs) for pairs in public if pairs)


def conf_line(pairs: Iterable[tuple[str, str]]) -> str:
    written = (f'{k}="{v}"' if not v or re.search(r"\s", v) else f"{k}={v}" for k, v in pairs)
    return " ".join(written).replace("#", "\\#") + "\n"


def without_secrets(config: str) -> str:
    """Filter the output of `scontrol show config`."""
    settings = ((line, SETTING.match(line)) for line in config.splitlines(keepends=True))
    return "".join(line for line, pair in settings if not (pair and _is_secret(*pair.groups())))


def settings_in(config: str) -> dict[str, str]:
    """Parse the output of `scontrol show config`. The keys are in lower case."""
    pairs = filter(None, map(SETTING.match, config.split("\n")))
    return {pair[1].lower(): pair[2].strip() for pair in pairs}


def _is_secret(key: str, value: str) -> bool:
    return bool(_SECRET_KEY.search(key) or _SECRET_VALUE.search(value))
