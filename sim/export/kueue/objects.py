"""Kueue's objects as plain data: read from manifests, edited, and written as YAML."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from sim.model.cohorts import is_gpu
from sim.sites.kueue.kubernetes import objects_in
from sim.sites.kueue.manifests import EMBEDDED_CONFIGURATION, GROUPS, KINDS

API = "kueue.x-k8s.io/v1beta2"
Manifest = dict[str, Any]
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_RULES = {
    "queueing_strategy": ("queueingStrategy",),
    "within_cluster_queue": ("preemption", "withinClusterQueue"),
    "reclaim_within_cohort": ("preemption", "reclaimWithinCohort"),
    "borrow_within_cohort": ("preemption", "borrowWithinCohort", "policy"),
    "max_priority_threshold": ("preemption", "borrowWithinCohort", "maxPriorityThreshold"),
}
"""Where each key of `kueue` is in the spec of a ClusterQueue."""
_DEFAULTS = ("Never", "BestEffortFIFO")


class Identity(NamedTuple):
    kind: str
    name: str = ""
    """A LocalQueue's is `namespace/name`."""


Objects = dict[Identity, Manifest]
CONFIGURATION = Identity("Configuration")


def read_objects(path: Path) -> Objects:
    """The objects that a replay reads, less what the server fills in. No others are copied."""
    found: Objects = {}
    for outer, item in objects_in(path):
        inside = item["data"][EMBEDDED_CONFIGURATION] if outer == "ConfigMap" else None
        for document in inside.embedded() if inside else [item]:
            kind, version = document["kind"].text() or outer, document["apiVersion"].text()
            if kind in KINDS and version.rpartition("/")[0] in GROUPS:
                is_old = kind != CONFIGURATION.kind and document["spec"]["cohort"]
                usual = API.replace("beta2", "beta1") if is_old else API
                add(found, {"apiVersion": version or usual, "kind": kind} | _own(document.plain()))
    return found


def _own(manifest: Manifest) -> Manifest:
    kept = {key: value for key, value in manifest.items() if key not in ("status", "metadata")}
    metadata = manifest.get("metadata") or {}
    (metadata.get("annotations") or {}).pop(_LAST_APPLIED, None)
    stated = ("name", "namespace", "labels", "annotations")
    metadata = {key: metadata[key] for key in stated if metadata.get(key)}
    return ({"metadata": metadata} if metadata else {}) | kept


def add(objects: Objects, manifest: Manifest) -> None:
    kind, metadata = manifest["kind"], manifest.get("metadata", {})
    space = f"{metadata.get('namespace', 'default')}/" * (kind == "LocalQueue")
    identity = Identity(kind, f"{space}{metadata.get('name')}")
    objects[CONFIGURATION if kind == CONFIGURATION.kind else identity] = manifest


def new(kind: str, name: str, metadata: Mapping[str, Any] | None = None, **body: Any) -> Manifest:
    return {"apiVersion": API, "kind": kind, "metadata": {"name": name, **(metadata or {})}, **body}


def is_beta1(manifest: Manifest) -> bool:
    return bool(manifest["apiVersion"].endswith("v1beta1"))


def gpu_quotas(manifest: Manifest) -> Iterator[tuple[str, Manifest]]:
    """Yield each entry for GPUs, with its flavor's name."""
    for group in (manifest.get("spec") or {}).get("resourceGroups") or ():
        for flavor in group["flavors"]:
            yield from ((flavor["name"], own) for own in flavor["resources"] if is_gpu(own["name"]))


def set_rules(objects: Objects, keys: Mapping[str, Any]) -> None:
    """Write the keys of `kueue` that are set into every ClusterQueue."""
    for spec in (own["spec"] for at, own in objects.items() if at.kind == "ClusterQueue"):
        for key, (*above, last) in _RULES.items():
            section = spec
            for name in above:
                section = section.get(name) or {}
            value = keys.get(key)
            if value is not None and (last in section or value not in _DEFAULTS):
                section = spec
                for name in above:
                    section[name] = section.get(name) or {}
                    section = section[name]
                section[last] = value


def set_fair_sharing(objects: Objects, strategies: Iterable[str]) -> None:
    """Without strategies, turn it off."""
    is_old = any(is_beta1(own) for at, own in objects.items() if at.kind == "ClusterQueue")
    version = f"config.{API.replace('beta2', 'beta1') if is_old else API}"
    own = objects.setdefault(CONFIGURATION, {"apiVersion": version, "kind": CONFIGURATION.kind})
    own.pop("fairSharing", None)
    if listed := list(strategies):
        own["fairSharing"] = ({"enable": True} if is_beta1(own) else {}) | {
            "preemptionStrategies": listed
        }


class _Dumper(yaml.SafeDumper):
    """Quotes the text that kubectl, unlike PyYAML, would take for a number or a boolean."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = '"' if re.match(r"[yYnN]$|[-+.]?\d", text) or not text.isprintable() else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def as_yaml(manifests: Iterable[Manifest]) -> str:
    return str(yaml.dump_all(manifests, Dumper=_Dumper, sort_keys=False, explicit_start=True))
