"""Finds the accounts that a key names."""

from collections.abc import Mapping

from sim.model.accounts import Accounts
from sim.model.errors import InputError, some_of, suggest


def by_path(key: str, values: Mapping[str, float], accounts: Accounts) -> dict[str, float]:
    """Give each value under its account's full path. A name may be just the end of one path."""
    paths, found = [account.path for account in accounts], dict[str, float]()
    for name, value in values.items():
        matches = [name] if name in accounts else [p for p in paths if p.endswith(f"/{name}")]
        if not matches:
            raise InputError(f"{key}: there is no account {name}. {suggest(name, paths)}")
        if len(matches) > 1:
            raise InputError(f"{key}: {name} may be {some_of(matches)}. Give the full path.")
        if matches[0] in found:
            raise InputError(f"{key} names {matches[0]} twice.")
        found[matches[0]] = value
    return found
