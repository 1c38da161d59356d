"""Finds a policy by name, in this package or outside it, and builds it from its keys."""

import hashlib
import importlib
import inspect
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import MISSING, fields, is_dataclass
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from sim.io import loaded
from sim.model import keys
from sim.model.errors import InputError, PolicyError, suggest
from sim.policies.base import Policy
from sim.policies.ordered import FLAGS, Ordered

ENTRY_POINT_GROUP = "schedsim.policies"
TARGET = "_target_"
REQUIRED = "???"
"""How a configuration shows a key that has no default."""

_NOT_PLUG_INS = {"sim", "simpy", "numpy", "pandas", "pyarrow", *sys.stdlib_module_names}

Maker = Callable[..., Any]
"""A subclass of Policy, or an ordering function."""


def installed() -> dict[str, str]:
    """Return the targets that installed packages have registered, by name."""
    return {point.name: point.value for point in entry_points(group=ENTRY_POINT_GROUP)}


def is_built_in(target: str) -> bool:
    return target.startswith("sim.") and ".py:" not in target


def load(key: str, target: str, fits: Callable[[Any], bool] = callable) -> Any:
    """Load `package.module.Name`, `package.module:Name` or `path/to/file.py:Name` for a key.

    If the name is missing, those of the module's names whose values `fits` accepts are suggested.
    """
    home, _, name = target.rpartition(":" if ":" in target else ".")
    if not home or target.endswith(".py"):
        raise InputError(f"{key}={target} names no class or function. Write FILE.py:Name.")
    if not is_built_in(target):
        loaded.watch(home)
    try:
        module = _run_file(Path(home)) if home.endswith(".py") else importlib.import_module(home)
    except Exception as error:  # whatever the user's module raises
        raise InputError(f"{key}={target} cannot be loaded: {_describe(error)}") from error
    if not hasattr(module, name):
        public = (other for other in dir(module) if not other.startswith("_"))
        offered = [other for other in public if fits(getattr(module, other, None))]
        own = [other for other in offered if inspect.getmodule(getattr(module, other)) is module]
        raise InputError(f"{key}={target}: {home} has no {name}. {suggest(name, own or offered)}")
    return getattr(module, name)


def locate(target: str) -> Maker:
    maker: Maker = load("policy", target, is_maker)
    if not is_maker(maker):
        raise InputError(f"policy={target} is neither a subclass of Policy nor a function.")
    return maker


def _place_in_plug_in(error: BaseException) -> str | None:
    """Find the last line of the plug-in's own code in an error's traceback."""
    place, home = None, None
    for frame, line in traceback.walk_tb(error.__traceback__):
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if home is None and package not in _NOT_PLUG_INS:
            home = package
        if package == home:
            place = f"{frame.f_code.co_filename}, line {line}"
    return place


def _describe(error: BaseException) -> str:
    place = _place_in_plug_in(error)
    return f"{type(error).__name__}: {error}" + (f" ({place})" if place else "")


@contextmanager
def blamed_on(policy: Policy, who: Callable[[], str]) -> Iterator[None]:
    """A plug-in's exception, or one that its answer caused in our code, becomes a PolicyError."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if isinstance(error, PolicyError) and str(error).startswith("Policy "):
            raise
        if isinstance(error, PolicyError):
            raise PolicyError(f"{who()} {error}") from error
        if type(policy).__module__.startswith("sim.") and not isinstance(policy, Ordered):
            raise
        verb = "raised" if _place_in_plug_in(error) else "gave an answer that led to"
        raise PolicyError(f"{who()} {verb} {_describe(error)}") from error


def reads_time_limits(policy: Policy) -> bool:
    """Whether it says that it does, or else a plug-in's own code names them."""
    functions: list[Any] = [
        member
        for owner in type(policy).__mro__
        if not owner.__module__.startswith("sim.")
        for member in vars(owner).values()
    ]
    if isinstance(policy, Ordered):
        functions.append(getattr(policy.order, "func", policy.order))
    codes = (function.__code__ for function in functions if inspect.isfunction(function))
    return policy.uses_time_limits or any(map(_names_time_limits, codes))


def _names_time_limits(code: CodeType) -> bool:
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    is_named = not {"time_limit_s", "expected_run_s", "Availability"}.isdisjoint(code.co_names)
    return is_named or any(map(_names_time_limits, inner))


def _run_file(path: Path) -> ModuleType:
    source = path.expanduser().read_bytes()
    digest = hashlib.sha256(bytes(path.resolve()) + source).hexdigest()
    name = loaded.RUN_FROM_A_FILE + digest[:16]
    if name not in sys.modules:
        module = ModuleType(name)
        module.__file__ = str(path)
        sys.modules[name] = module  # dataclasses look their module up while it runs
        try:
            exec(compile(source, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def is_maker(value: object) -> bool:
    return issubclass(value, Policy) if isinstance(value, type) else inspect.isfunction(value)


def _parameters(maker: Maker) -> dict[str, Any]:
    found = list(inspect.signature(maker).parameters.values())
    if not isinstance(maker, type):
        if len(found) < 2:
            raise InputError(f"The ordering function {maker.__name__} must take (job, view).")
        found = found[2:]
    defaults = {
        arg.name: REQUIRED if arg.default is arg.empty else arg.default
        for arg in found
        if arg.kind not in (arg.VAR_POSITIONAL, arg.VAR_KEYWORD)
    }
    for field in fields(maker) if is_dataclass(maker) else ():
        if field.name in defaults and field.default_factory is not MISSING:
            defaults[field.name] = field.default_factory()
        elif field.name in defaults and defaults[field.name] is field.default:
            # A subclass may have set it as a plain attribute, which the constructor would ignore.
            value = inspect.getattr_static(maker, field.name)
            defaults[field.name] = field.default if hasattr(value, "__get__") else value
    return defaults


def default_keys(maker: Maker) -> dict[str, Any]:
    return {"interval": getattr(maker, "interval", Policy.interval)} | (
        _flags(maker) | _parameters(maker)
    )


def _flags(maker: Maker) -> dict[str, Any]:
    """The keys that every ordering function has, unless a parameter of its own has the name."""
    if isinstance(maker, type):
        return {}
    return {name: getattr(maker, name, False) for name in FLAGS if name not in _parameters(maker)}


def construct(maker: Maker, given: Mapping[str, Any]) -> Policy:
    values = default_keys(maker)
    values |= keys.section("policy", {k: v for k, v in given.items() if k != TARGET}, values)
    if missing := [
        key for key, value in values.items() if isinstance(value, str) and value == REQUIRED
    ]:
        raise InputError(f"policy.{missing[0]} has no default. Give it a value.")
    keys.duration("policy.interval", values["interval"], positive=True)
    arguments = {key: deepcopy(values[key]) for key in _parameters(maker)}  # no shared state
    flags = {name: keys.flag(f"policy.{name}", values[name]) for name in _flags(maker)}
    try:
        if isinstance(maker, type):
            policy: Policy = maker(**arguments)
        else:
            policy = Ordered(partial(maker, **arguments), **flags)
    except InputError:
        raise
    except Exception as error:  # whatever the user's constructor raises
        raise InputError(f"Policy {maker.__name__} cannot be built: {_describe(error)}") from error
    if "interval" not in arguments and values["interval"] != default_keys(maker)["interval"]:
        policy.interval = values["interval"]
    return policy
