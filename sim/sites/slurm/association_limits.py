"""The limits on Slurm's associations: on accounts, and on each user in each account."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from sim.sites.slurm.associations import SLURM_ROOT, AssocRecord
from sim.sites.slurm.caps import Caps, read_caps

_NO_LIMITS = frozenset(
    """account user partition cluster id lft rgt lineage parentname parname parentid fairshare
    priority description organization comment defaultaccount adminlevel coordinator wckeys
    defaultwckey qos qoslevel qosraw defaultqos defqos flags normshares rawusage normusage
    effectvusage levelfs grptresraw tresrunmins""".split()  # noqa: SIM905
)
"""Settings that the account tree reads, that Slurm checks at submission, or that only describe."""


class AssociationLimits:
    def __init__(self, associations: Iterable[AssocRecord]) -> None:
        self._parents: dict[str, str] = {}
        self._of_accounts: dict[str, Caps] = {}
        self._of_users: dict[tuple[str, str, str], Caps] = {}
        self.unmodelled: dict[str, list[tuple[str, str]]] = defaultdict(list)
        """For each setting that is ignored: the accounts, and users in them, that have it."""
        for name, parent, is_user, line in associations:
            caps, others = read_caps(line, _NO_LIMITS)
            if is_user:
                self._of_users[parent, name, line.values.get("partition", "")] = caps
            else:
                self._parents[name], self._of_accounts[name] = parent, caps
            for setting in others:
                self.unmodelled[setting].append((parent, name) if is_user else (name, ""))

    def every(self) -> Iterator[Caps]:
        yield from self._of_accounts.values()
        yield from self._of_users.values()

    def chain(self, account: str, user: str, partition: str) -> Iterator[tuple[str, Caps]]:
        """Yield a job's own association and then each above it, with a name for it."""
        if (caps := self._of_users.get((account, user, partition))) is not None and partition:
            yield f"user {user} in account {account} and partition {partition}", caps
        else:
            yield f"user {user} in account {account}", self._of_users.get((account, user, ""), {})
        while account in self._of_accounts:
            yield f"account {account}", self._of_accounts[account]
            account = "" if account == SLURM_ROOT else self._parents[account]
