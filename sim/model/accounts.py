"""The tree of accounts that jobs are charged to."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction

ROOT = ""
MAX_DEPTH = 32


@dataclass(frozen=True)
class Account:
    path: str
    """Names from the top, as in `language/pretraining`."""
    weight: Fraction
    weight_changes: tuple[tuple[int, Fraction], ...] = ()
    """(time, new weight), in order of time."""
    quota: int | None = None
    borrowing_limit: int | None = None
    lending_limit: int | None = None
    max_protection_s: int | None = None
    max_gpus: int | None = None
    max_jobs: int | None = None
    usage_gpu_s: float = 0
    """Usage that the account brings to time 0, that of the accounts below included."""
    users: tuple["Account", ...] = ()
    """Users with shares and usage of their own, whose jobs are charged to this account."""
    is_user: bool = False
    """Whether it stands for one user of the account above, as Slurm lists them."""
    uses_parent: bool = False
    """Slurm's `Fairshare=parent`. `weight` is then a stand-in, for policies that lack the idea."""
    raw_usage: float = 0
    """`usage_gpu_s` as Slurm lists it, in the site's billing units."""
    priority: int = 0
    """Slurm's priority of the association: its own, or else that of the nearest one above."""

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def limited(self) -> bool:
        return self.max_gpus is not None or self.max_jobs is not None

    def weight_at(self, time: int) -> Fraction:
        return next((new for at, new in reversed(self.weight_changes) if at <= time), self.weight)


def parent_of(path: str) -> str:
    return path.rpartition("/")[0]


def lineage(path: str) -> list[str]:
    """`a/b/c` gives `a`, `a/b` and `a/b/c`."""
    names = path.split("/")
    return ["/".join(names[: depth + 1]) for depth in range(len(names))]


class Accounts:
    """Accounts by path. Iteration gives each parent before its children."""

    def __init__(self, accounts: Iterable[Account]) -> None:
        self._by_path = {account.path: account for account in accounts}
        self._children: dict[str, list[Account]] = {ROOT: []}
        for account in self:
            self._children[account.path] = []
            self._children[parent_of(account.path)].append(account)

    def __iter__(self) -> Iterator[Account]:
        return iter(self._by_path.values())

    def __contains__(self, path: str) -> bool:
        return path in self._by_path

    def __getitem__(self, path: str) -> Account:
        return self._by_path[path]

    def children(self, path: str) -> tuple[Account, ...]:
        return tuple(self._children[path])

    def own_quotas(self) -> dict[str, int]:
        """Each quota, less those of the accounts below, which are carved out of it."""
        own: dict[str, int] = {}
        for account in self:
            if account.quota is not None:
                if above := [path for path in lineage(account.path) if path in own]:
                    own[above[-1]] -= account.quota
                own[account.path] = account.quota
        return own

    def change_times(self) -> list[int]:
        """When, after time 0, some weight changes."""
        return sorted({at for account in self for at, _ in account.weight_changes if at > 0})

    def shares(self, time: int = 0) -> dict[str, Fraction]:
        """Each account's weight over its siblings' weights, times its parent's share.

        The parent's `users` count as siblings.
        """
        shares = {ROOT: Fraction(1)}
        for path, children in self._children.items():
            users = self[path].users if path and children else ()
            total = sum(one.weight_at(time) for one in (*children, *users))
            for child in children:
                shares[child.path] = shares[path] * child.weight_at(time) / (total or 1)
        return shares
