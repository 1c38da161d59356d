"""A job that has not been submitted, and the other ways to ask for it."""

from collections import Counter

import pandas as pd

from sim.config.schema import Config
from sim.forecasting.keys import JobKeys
from sim.forecasting.present import PENDING, Present
from sim.model.accounts import parent_of
from sim.model.errors import InputError, suggest
from sim.model.units import MINUTE, human_time
from sim.model.workload import COLUMNS
from sim.scenario.charging import read_accounts
from sim.scenario.notes import Notes
from sim.scenario.site import read_site
from sim.sites.accounts_file import AccountsFile
from sim.sites.slurm.site import SlurmSite

NEW = "new"
_MOST_PARTITIONS = 4


def rows_for(asked: JobKeys, present: Present, config: Config, notes: Notes) -> pd.DataFrame:
    """The job as asked for, and then its alternatives. `change` says how each differs."""
    jobs, site, file = (
        present.jobs,
        read_site(config, None),
        read_accounts(present.workload, config),
    )
    job = {name.removesuffix("_s"): value for name, value in asked} | _owner(
        asked, jobs, file, notes
    )
    partitions = _gpu_partitions(site) or sorted(jobs.partition.dropna().unique())
    for name in (asked.partition or "").split(","):
        if name and partitions and name not in (*partitions, *site.partitions):
            raise InputError(f"job.partition: there is no {name}. {suggest(name, partitions)}")
    default = next((name for name, own in site.partitions.items() if own.is_default), None)
    if default and not asked.partition:
        job["partition"] = default
    changes: dict[str, dict[str, object]] = {"": {}}
    for part in (2, 4):
        if limit_s := (asked.time_limit_s or 0) // part // MINUTE * MINUTE:
            changes[f"time limit {human_time(limit_s)}"] = {"time_limit": limit_s}
    used = Counter(jobs.partition.dropna())
    others = sorted(set(_gpu_partitions(site)) - {job["partition"]}, key=lambda n: (-used[n], n))
    changes |= {f"partition {name}": {"partition": name} for name in others[:_MOST_PARTITIONS]}
    if others[_MOST_PARTITIONS:]:
        text = f"Of {len(others)} other partitions, the {_MOST_PARTITIONS} most used are tried."
        notes.assume("job.partition", text)
    new_id = NEW
    while (jobs.job_id.str.partition(" ")[0] == new_id).any():
        new_id += "_"
    rows = pd.DataFrame([job | own for own in changes.values()]).dropna(axis=1, how="all")
    rows = rows.assign(job_id=[f"{new_id} {change}".strip() for change in changes], duration=0)
    rows = rows.assign(submit=present.now, change=list(changes), state=PENDING)
    return rows.astype({name: kind for name, kind in COLUMNS.items() if name in rows})


def _gpu_partitions(site: SlurmSite) -> list[str]:
    return sorted({name for node in site.nodes.values() if node.gpus for name in node.partitions})


def _owner(
    asked: JobKeys, jobs: pd.DataFrame, file: AccountsFile | None, notes: Notes
) -> dict[str, object]:
    """The account, QOS and priority that the user's history implies, where they are not given."""
    own = jobs[jobs.user.isin([asked.user])]
    if asked.user is None and jobs.user.notna().any():
        notes.warnings.append("No job.user was given, so the job is that of a user with no usage.")
    elif asked.user is not None and own.empty:
        hint = suggest(asked.user, jobs.user.dropna().unique())
        hint = f" {hint}" * ("mean" in hint)
        notes.warnings.append(f"job.user={asked.user} has no job in the history.{hint}")
    account = asked.account or next(iter(own.account.dropna()[::-1]), None)
    account = account or (_listed_account(asked.user, file) if file and asked.user else None)
    if account is None and len(commonest := jobs.account.mode()):
        account = commonest.iloc[0]
        notes.warnings.append(f"The job is charged to {account}, the busiest. Set job.account.")
    peers = own if len(own) else jobs
    qos = asked.qos or next(iter(peers.qos.mode()), None)
    alike = jobs[jobs.qos.isin([qos])] if qos else peers
    found = {"account": account, "qos": qos}
    if implied := [f"{k} {v}" for k, v in found.items() if v and not getattr(asked, k)]:
        notes.assume("job.account", f"The job is taken to have {' and '.join(implied)}.")
    return found | {"priority": next(iter(alike.priority.mode()), None)}


def _listed_account(user: str, file: AccountsFile) -> str | None:
    members = (own for one in file.accounts for own in ([one] if one.is_user else one.users))
    first = next((parent_of(own.path) for own in members if own.name == user), None)
    return file.default_accounts.get(user, first)
