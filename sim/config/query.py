"""The arguments of `collective`, `steptime` and `calibrate`, which replay nothing."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from sim.config import clusters, presets
from sim.config.clusters import ClusterKeys
from sim.config.compose import Composer
from sim.config.node_groups import one_kind
from sim.io.inputs import note_input, refuse_inputs
from sim.model import keys
from sim.model.errors import InputError, suggest
from sim.model.schema import Key, declared, one_of
from sim.network.cases import HARDWARE_KEYS

CLUSTER_KEYS = {
    "cluster": Key(one_of(*presets.names("cluster")), "A preset.", presets.GROUPS["cluster"]),
    **{f"cluster.{name}": key for name, key in declared(ClusterKeys).items() if name != "add"},
}


class Query:
    """Overrides, sorted into the command's `own_keys` and the keys of a cluster of equal nodes.

    `given` and `cluster` hold them unparsed, since the rows of a table override them.
    """

    def __init__(
        self, own_keys: Iterable[str], files: Sequence[str], overrides: Mapping[str, list[Any]]
    ) -> None:
        own = [*(key for key in own_keys if key not in HARDWARE_KEYS), "cluster", "out", "plot"]
        self.given: dict[str, Any] = {}
        explicit: dict[str, Any] = {}
        for key, values in overrides.items():
            if len(values) != 1:
                raise InputError(f"{key} takes one value. For several cases, give a table.")
            short = key.removeprefix("cluster.")
            if key in own:
                self.given |= {} if values[0] is None else {key: values[0]}
            elif f"cluster.{short.partition('.')[0]}" in CLUSTER_KEYS:
                explicit = presets.overlay(explicit, presets.nested(short, values[0]))
            else:
                valid = [*own, *HARDWARE_KEYS, *CLUSTER_KEYS]
                raise InputError(f"Unknown key {key}. {suggest(key, valid)}")
        self._read_cluster(self.given.pop("cluster", None) or presets.GROUPS["cluster"], explicit)
        self.out, self.plot = (keys.path(self.given.pop(key, None)) for key in ("out", "plot"))
        self.paths = [Path(file).expanduser() for file in files]
        for path in self.paths:
            note_input(path)
        refuse_inputs(filter(None, (self.out, self.plot)))  # before any work

    def _read_cluster(self, name: object, explicit: dict[str, Any]) -> None:
        preset = Composer().preset("cluster", str(name))
        cluster = clusters.resolve(preset, explicit)
        if listing := ClusterKeys.parse("cluster", cluster).listing:
            cluster = presets.overlay(one_kind(cluster, listing, explicit.get("gpu")), explicit)
            cluster["node_groups"] = []
        self.cluster, self.warnings = cluster, []
        self.stated = {key for key in preset if cluster[key] != preset[key]} | set(explicit)
        has_racks = ClusterKeys.parse("cluster", cluster).nodes_per_rack
        if "oversubscription" in explicit and not has_racks:
            self.warnings.append("oversubscription does nothing without nodes_per_rack.")
