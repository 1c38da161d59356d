"""The arguments of `collective`, `steptime` and `calibrate`, which replay nothing."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sim.config import clusters, presets
from sim.config.clusters import ClusterKeys
from sim.config.compose import Composer
from sim.config.node_groups import one_kind
from sim.model import keys
from sim.model.errors import InputError, suggest
from sim.model.schema import Key, declared, one_of
from sim.network.cases import HARDWARE_KEYS

CLUSTER_KEYS = {
    "cluster": Key(one_of(*presets.names("cluster")), "A preset.", presets.GROUPS["cluster"]),
    **{f"cluster.{name}": key for name, key in declared(ClusterKeys).items()},
}


class Query(NamedTuple):
    paths: list[Path]
    given: dict[str, Any]
    """The command's own keys. They and `cluster` stay unparsed, as a table's rows override them."""
    cluster: dict[str, Any]
    stated: set[str]
    """The cluster keys that the user set, directly or in a file."""
    out: Path | None
    plot: Path | None
    warnings: list[str]


def read_query(
    own_keys: Iterable[str], files: Sequence[str], overrides: Mapping[str, list[Any]]
) -> Query:
    """Sort the overrides into the command's `own_keys` and those of a cluster of equal nodes."""
    own = [*(key for key in own_keys if key not in HARDWARE_KEYS), "cluster", "out", "plot"]
    given: dict[str, Any] = {}
    explicit: dict[str, Any] = {}
    for key, values in overrides.items():
        if len(values) != 1:
            raise InputError(f"{key} takes one value. For several cases, give a table.")
        short = key.removeprefix("cluster.")
        if key in own:
            given |= {} if values[0] is None else {key: values[0]}
        elif short.partition(".")[0] in declared(ClusterKeys):
            explicit = presets.overlay(explicit, presets.nested(short, values[0]))
        else:
            valid = [*own, *HARDWARE_KEYS, *CLUSTER_KEYS]
            raise InputError(f"Unknown key {key}. {suggest(key, valid)}")
    name = given.pop("cluster", None) or presets.GROUPS["cluster"]
    preset = Composer().preset("cluster", str(name))
    cluster = clusters.resolve(preset, explicit)
    if listing := ClusterKeys.parse("cluster", cluster).listing:
        cluster = presets.overlay(one_kind(cluster, listing, explicit.get("gpu")), explicit)
        cluster["node_groups"] = []
    has_racks, warnings = ClusterKeys.parse("cluster", cluster).nodes_per_rack, []
    if "oversubscription" in explicit and not has_racks:
        warnings.append("oversubscription does nothing without nodes_per_rack.")
    stated = {key for key in preset if cluster[key] != preset[key]} | set(explicit)
    out, plot = (keys.path(given.pop(key, None)) for key in ("out", "plot"))
    paths = [Path(file).expanduser() for file in files]
    if out and any(out.resolve() == path.resolve() for path in paths):
        raise InputError(f"out={out} is also an input. Name another file.")
    return Query(paths, given, cluster, stated, out, plot, warnings)
