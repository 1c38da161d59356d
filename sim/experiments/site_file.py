"""Writes `site.yaml`: a scenario with what the user stated of a site, and what its record shows."""

import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from sim.config import paths
from sim.config.cell import as_plain
from sim.config.compose import Composer
from sim.experiments.inferring import Learned, keys_of
from sim.model.text import printable

_HEADER = """\
# A site, as `schedsim validate infer=true` found it. Edit it freely, and use it under any policy:
#   schedsim compare TRACE scenario=site.yaml policy=A,B
# Paths are relative to this file.
"""
_OF_THE_SITE = ("cluster", "accounts", "limits", "site", "placement")


def text(learned: Learned, folder: Path) -> str:
    parts = [_HEADER]
    if given := paths.written_in(folder, dict(_given(learned))):
        parts.append(_section(["As it was given."], given))
    if learned.nodes:
        parts.append(_section(["Enough for the trace's peak."], {"cluster.nodes": learned.nodes}))
    for key, value in keys_of(learned.rules).items():
        evidence = [rule.evidence for rule in learned.rules if rule.key == key]
        parts.append(_section(evidence, {key: value}))
    return "\n".join(parts)


def _given(learned: Learned) -> Iterator[tuple[str, Any]]:
    """The policy, and the site's keys that differ from their defaults."""
    cell = learned.given
    name = cell.varied["policy"] if cell.given is None else None
    if name is not None:
        yield "policy", name if not cell.has_plug_in else cell.written["policy"]["_target_"]
    policy = {"policy": name} if name and not cell.has_plug_in else {}
    cluster = cell.written["cluster"]
    files = {f"cluster.{key}": cluster[key] for key in ("file", "topology") if cluster[key]}
    yield from files.items()  # a copy of what they say would hide later edits to them
    usual = Composer().compose({"trace.file": None, **policy, **files}).written
    groups = (*_OF_THE_SITE, *["policy"] * bool(policy))
    for group in groups:
        own: Mapping[str, Any] = cell.written[group]
        for key, value in own.items():
            if value != usual[group].get(key):
                yield f"{group}.{key}", as_plain(value)
    if zone := cell.written["trace"].get("timezone"):  # start hours are in it
        yield "trace.timezone", zone
    for key in ("turnaround", "maintenance", "maintenance_announced"):
        if (value := cell.written["assume"][key]) != usual["assume"][key]:
            yield f"assume.{key}", as_plain(value)


def _section(comments: list[str], values: Mapping[str, Any]) -> str:
    lines = [
        f"# {line}\n" for comment in comments for line in textwrap.wrap(printable(comment), 98)
    ]
    has_entries = any(isinstance(value, list) for value in values.values())
    style = None if has_entries else False
    return "".join(lines) + yaml.safe_dump(
        dict(values), sort_keys=False, allow_unicode=True, default_flow_style=style, width=200
    )
