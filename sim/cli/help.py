"""`schedsim VERB --help`: the command's keys, from their declarations."""

import shutil
import textwrap
from collections.abc import Iterator, Mapping

from sim.config import presets
from sim.config.command import as_typed
from sim.config.policy_choice import built_in
from sim.config.schema import all_keys
from sim.model.schema import Key, declared

Sections = Mapping[str, Mapping[str, Key]]
"""Keys by name, under titles."""

_KEY_WIDTH = 42
_LONGEST_DEFAULT = 24
_OPTIONS = """\
Options
  --keys, --cfg job    print every key with its value, and stop
  --config-dir DIR     also take presets from DIR/GROUP/NAME.yaml
  --multirun           make run a sweep, with one replay for each combination"""


def describe(sections: Sections) -> Iterator[str]:
    width = min(max(shutil.get_terminal_size((120, 0)).columns, 80), 140)
    for title, own in sections.items():
        yield from ("", *textwrap.wrap(title, width))
        for name, key in own.items():
            default = as_typed(key.default)
            left = f"  {name}={default if len(default) <= _LONGEST_DEFAULT else '...'}"
            unset = "" if key.fallback is None else f"; the site's, or {as_typed(key.fallback)}"
            parts = [key.help, f"[{key.kind.wording}{unset}]"]
            if len(" ".join(parts)) <= width - _KEY_WIDTH:
                parts = [" ".join(parts)]
            lines = [line for part in parts for line in textwrap.wrap(part, width - _KEY_WIDTH)]
            if len(left) >= _KEY_WIDTH - 1:
                lines.insert(0, "")
            yield f"{left:<{_KEY_WIDTH}}{lines[0]}".rstrip()
            yield from (" " * _KEY_WIDTH + line for line in lines[1:])


def describe_replay(verb: str, own: Sections) -> Iterator[str]:
    """Describe a command that takes a `Config`. Its `own` keys come first."""
    leaves = {
        name: key
        for name, key in all_keys().items()
        if not key.kind.groups and name != "policy" and verb in (key.verbs or [verb])
    }
    sections = {**own, "General": {name: key for name, key in leaves.items() if "." not in name}}
    shared = shared_policy_keys()
    for group in (*presets.GROUPS, "limits", "site"):
        names = presets.names(group)
        choices = f" Presets: {group}={', '.join(names)}." * (len(names) > 1)
        title = f"{group.capitalize()}. {all_keys()[group].help}{choices}"
        sections[title] = {
            k: key for k, key in (leaves | shared).items() if k.startswith(f"{group}.")
        }
        if group == "policy":
            sections |= _policy_sections()
    yield from describe(sections)
    yield from ("", _OPTIONS)


def _policy_sections() -> dict[str, dict[str, Key]]:
    """Each policy's own keys. A further preset of one gives only the values that it changes."""
    sections: dict[str, dict[str, Key]] = {}
    first_names: dict[object, str] = {}
    for name in presets.names("policy"):
        if (first := first_names.setdefault(built_in(name), name)) != name:
            changes = presets.preset("policy", name).items()
            values = (f"{key}={as_typed(value)}" for key, value in changes if key != "_target_")
            sections[f"policy={name} is {first} with {', '.join(values)}."] = {}
        elif more := own_policy_keys(name):
            sections[f"With policy={name}"] = more
    return sections


def shared_policy_keys() -> dict[str, Key]:
    """The keys that every policy has."""
    return _policy_keys("fifo")


def own_policy_keys(name: str) -> dict[str, Key]:
    shared = shared_policy_keys()
    return {field: key for field, key in _policy_keys(name).items() if field not in shared}


def _policy_keys(name: str) -> dict[str, Key]:
    return {f"policy.{field}": key for field, key in declared(built_in(name)).items()}
