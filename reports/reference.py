"""Writes the manual's tables of keys and metrics from their declarations: `make reference`."""

from collections.abc import Iterable, Iterator, Mapping
from importlib import import_module

from reports.pages import MANUAL, fill, markdown
from sim.analysis import groups, metrics
from sim.cli import cases, help
from sim.cli.main import VERBS
from sim.config import presets
from sim.config.command import as_typed
from sim.config.policy_choice import built_in
from sim.config.schema import all_keys
from sim.config.trace import FileKeys
from sim.model.schema import Key, declared

_GENERAL, _GENERATED = "", "generated workloads"
_LONGEST_DEFAULT = 40
_UNITS = {metrics.SECONDS: "seconds", metrics.SHARE: "share"}


def _key_table(keys: Mapping[str, Key]) -> str:
    def row(name: str, key: Key) -> list[str]:
        default = as_typed(key.default if key.fallback is None else key.fallback)
        is_shown = default not in ("null", "{}", "[]") and len(default) <= _LONGEST_DEFAULT
        only = f" For {', '.join(f'`{verb}`' for verb in key.verbs)}." * (0 < len(key.verbs) < 3)
        return [f"`{name}`", f"`{default}`" * is_shown, key.kind.wording, key.help + only]

    rows = (row(name, key) for name, key in keys.items())
    return markdown(["Key", "Default", "Takes", "Meaning"], rows, labels=4)


def _group_of(name: str) -> str:
    """The first part of a dotted name, but with the generators' keys apart from a file's."""
    group, _, rest = name.partition(".")
    if group == "trace" and rest not in declared(FileKeys):
        return _GENERATED
    return group if rest else _GENERAL


def _of_replays() -> Iterator[tuple[str, str]]:
    tables: dict[str, dict[str, Key]] = {}
    for name, key in (all_keys() | help.shared_policy_keys()).items():
        if not key.kind.groups and name != "policy":
            tables.setdefault(_group_of(name), {})[name] = key
    yield from ((group or "general", _key_table(keys)) for group, keys in tables.items())
    rows = ([f"`{g}`", ", ".join(f"`{n}`" for n in presets.names(g))] for g in presets.GROUPS)
    yield "presets", markdown(["Group", "Presets"], (row for row in rows if "," in row[1]), 2)


def _of_policies() -> Iterator[str]:
    for name in presets.names("policy"):
        changes = presets.preset("policy", name).items()
        if values := [f"`policy.{k}={as_typed(v)}`" for k, v in changes if k != "_target_"]:
            first = next(own for own in presets.names("policy") if built_in(own) is built_in(name))
            yield f"### `{name}`\n\n`{first}` with {', '.join(values)}."
        elif keys := help.own_policy_keys(name):
            yield f"### `{name}`\n\n{_key_table(keys)}"


def _of_commands() -> Iterator[str]:
    """Each command's own keys, without the cluster's, which several repeat."""
    for verb in VERBS:
        module = "study" if verb in ("run", "compare", "sweep") else verb
        sections = getattr(import_module(f"sim.cli.{module}"), "KEYS", {})
        own = (keys for title, keys in sections.items() if title not in cases.CLUSTER_SECTION)
        if keys := {name: key for section in own for name, key in section.items()}:
            yield f"### `{verb}`\n\n{_key_table(keys)}"


def key_tables() -> dict[str, str]:
    joined = {"policies": "\n\n".join(_of_policies()), "commands": "\n\n".join(_of_commands())}
    return dict(_of_replays()) | joined


def _metric_table(own: Iterable[metrics.Metric]) -> str:
    rows = (
        [
            f"`{metric.name}`" + " †" * (metric.name in groups.METRICS),
            _UNITS.get(metric.unit, ""),
            metric.worse,
            metric.means,
        ]
        for metric in own
    )
    return markdown(["Metric", "Unit", "Worse if", "Definition"], rows, labels=4)


def metric_tables() -> dict[str, str]:
    topics = metrics.BY_TOPIC | {"Groups": metrics.OF_GROUPS}
    return {topic: _metric_table(own) for topic, own in topics.items()}


PAGES = {MANUAL / "keys.md": key_tables, MANUAL / "metrics.md": metric_tables}

if __name__ == "__main__":
    for page, tables in PAGES.items():
        fill(page, tables())
