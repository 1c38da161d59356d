"""Gives each job its limits: those of the keys, of the accounts file and of Slurm's files."""

from collections.abc import Iterator
from copy import copy
from datetime import UTC
from functools import cache, partial
from typing import NamedTuple
from zoneinfo import ZoneInfo

import pandas as pd

from sim.config.schema import LimitKeys
from sim.model import limits
from sim.model.accounts import Accounts, lineage
from sim.model.cluster import Cluster
from sim.model.limits import Claim, Limit, LimitClass, Option
from sim.model.resets import RESET_PERIODS, next_reset
from sim.model.units import FOREVER, MINUTE
from sim.model.workload import Source
from sim.resources.shapes import Shapes
from sim.scenario.dated import DatedRules
from sim.sites.slurm import billing
from sim.sites.slurm.caps import JOBS
from sim.sites.slurm.qos import Qos
from sim.sites.slurm.site import DEFAULT_QOS, Applied, SlurmSite

_PER_JOB = ("MaxTRES", "MaxTRESPerNode", "MaxTRESMins", "MinTRES")


class Asker(NamedTuple):
    """The columns that decide a job's limits. Those that no limit looks at are left blank."""

    account: str
    user: str
    gpus: int
    qos: str = ""
    partition: str = ""
    asked_type: str = ""
    cpus: int = 0
    memory_mb: int = 0
    shards: int = 0
    nodes: int = 0
    time_limit: int = 0
    throttled: str = ""
    """Its array, if that has a throttle."""
    throttle: int = 0
    gpu_fraction: float = 0
    hours_class: int = 0
    least_installed: int = 0


class _Verdict(NamedTuple):
    limit_class: int
    partition: str
    """Those of its partitions that would start it."""
    refused: str | None


class LimitRules:
    """Sorts jobs into classes with the same limits. More jobs only add classes."""

    def __init__(
        self,
        keys: LimitKeys,
        accounts: Accounts,
        site: SlurmSite,
        cluster: Cluster,
        source: Source,
        dated: DatedRules,
    ) -> None:
        self.dated = dated
        self._keys, self._accounts, self._site, self._cluster = keys, accounts, site, cluster
        self.classes: list[LimitClass] = [(Option(()),)]
        """The first has no limits. Jobs have it unless they are classified."""
        self._verdicts: dict[Asker, _Verdict] = {}
        self._numbers: dict[object, int] = {}
        self._caps_on = cache(lambda *whose: tuple(site.caps_on(*whose)))
        period = site.setting("PriorityUsageResetPeriod").lower()
        zone = ZoneInfo(source.timezone) if source.timezone else UTC
        epoch_s = int(source.origin.timestamp()) if source.origin else 0
        resets = period in RESET_PERIODS and period != "none"
        self._next_reset = (
            partial(next_reset, period, epoch_s=epoch_s, zone=zone) if resets else None
        )

    def copy(self) -> "LimitRules":
        twin = copy(self)
        twin.classes, twin._verdicts = list(self.classes), dict(self._verdicts)
        twin._numbers = dict(self._numbers)
        return twin

    def classify(self, jobs: pd.DataFrame) -> pd.DataFrame:
        """Add `limit_class` and `refused`, unless nothing limits any job."""
        too_long = jobs.get("too_long")
        if not (columns := self._columns(jobs)):
            return jobs if too_long is None else jobs.assign(refused=too_long)
        groups = pd.DataFrame(columns).groupby(list(columns), sort=False)
        codes = groups.ngroup().to_numpy()
        firsts = groups.head(1).to_dict("records")
        verdicts = pd.DataFrame([self._verdict(Asker(**values)) for values in firsts]).take(codes)
        found = {"limit_class": verdicts.limit_class.to_numpy()}
        if any(tres == billing.NODE for _, tres in self._site.every_cap()):
            found["nodes"] = columns["nodes"].array  # it must keep to the count that was checked
        if "partition" in columns:
            found["partition"] = verdicts.partition.astype("string").array
        refused = verdicts.refused.astype("string").set_axis(jobs.index)
        return jobs.assign(
            **found, refused=refused if too_long is None else refused.fillna(too_long)
        )

    def allow_qos(self, jobs: pd.DataFrame, qos: str) -> pd.Series:
        """Which jobs could run, with the time limit that they have, if this were their QOS."""
        moved = jobs.assign(qos=qos)
        if "qos" not in self._columns(moved):
            return pd.Series(True, jobs.index)
        trial = self.copy()
        classified = trial.classify(moved)
        within = [
            any(
                all(own.amount <= own.limit.most or not own.enforced for own in claims)
                for claims, _ in options
            )
            for options in trial.classes
        ]
        fits = classified.refused.isna() & classified.limit_class.map(within.__getitem__)
        return fits & (jobs.time_limit <= self.max_times(moved).cap_s)

    def in_force(self) -> list[LimitClass]:
        """The classes; or none, if they have no limit and no choice of partition."""
        has_any = any(len(options) > 1 or options[0].claims for options in self.classes)
        return self.classes if has_any else []

    def _columns(self, jobs: pd.DataFrame) -> dict[str, pd.Series]:
        site, caps = self._site, set(self._site.every_cap())
        has_throttles = "throttle" in jobs and bool(jobs.throttle.any())
        several = any("," in name for name in jobs.partition.unique())
        own = self._keys.caps_what_runs or any(account.limited for account in self._accounts)
        own = own or self.dated.limit_jobs
        if not (own or caps or site.partitions or has_throttles or several):
            return {}
        kinds, counted = {kind for kind, _ in caps}, {tres for _, tres in caps}
        bills = "billing" in counted
        sized = any(own.min_nodes > 1 or own.max_nodes for own in site.partitions.values())
        wanted = {
            **dict.fromkeys(["account", "user", "gpus"], True),
            "gpu_fraction": own,
            "qos": bool(caps or site.partitions),
            "partition": bool(caps or site.partitions or several),
            "asked_type": bills or any(":" in tres for tres in counted),
            "cpus": bills or billing.CPU in counted,
            "memory_mb": bills or billing.MEMORY in counted,
            "shards": bills or any(tres.startswith(billing.SHARD) for tres in counted),
            "time_limit": several or any("Mins" in kind for kind in kinds),
        }
        columns = {name: jobs[name] for name, matters in wanted.items() if matters and name in jobs}
        if bills or sized or billing.NODE in counted or "MaxTRESPerNode" in kinds:
            columns["nodes"] = jobs.nodes.fillna(self._fewest_nodes(jobs))
        if (hours_class := self.dated.hours_class(jobs)) is not None:
            columns["hours_class"] = hours_class
        if (least_installed := self.dated.least_installed(jobs)) is not None:
            columns["least_installed"] = least_installed
        if has_throttles:
            columns |= {
                "throttled": jobs["array"].where(jobs.throttle > 0, ""),
                "throttle": jobs.throttle,
            }
        return columns

    def _fewest_nodes(self, jobs: pd.DataFrame) -> pd.Series:
        shapes = Shapes(self._cluster).of(jobs.assign(gpus_per_worker=0))
        return pd.Series([shape.nodes for shape in shapes], jobs.index)

    def _verdict(self, job: Asker) -> _Verdict:
        if job not in self._verdicts:
            names = list(dict.fromkeys(job.partition.split(",")))
            known = [
                name for name in names if any(name in n.partitions for n in self._cluster.listed)
            ]
            reasons = {name: self._refusal(job, name) for name in known or names[:1]}
            usable = [name for name, why in reasons.items() if why is None] or list(reasons)[:1]
            options = tuple(
                Option(tuple(self._claims(job, name)), name * (len(usable) > 1)) for name in usable
            )
            number = self._numbers.setdefault((job.account, job.user, options), len(self.classes))
            if number == len(self.classes):
                self.classes.append(options)
            partition = ",".join(usable) if known else job.partition
            self._verdicts[job] = _Verdict(number, partition, reasons[usable[0]])
        return self._verdicts[job]

    # Limits on what runs together.

    def _claims(self, job: Asker, partition: str) -> Iterator[Claim]:
        amounts = {"gpus": job.gpus or job.gpu_fraction, "jobs": 1}
        for whose, name in (("account", job.account), ("user", job.user)):
            for what, amount in amounts.items():
                most = getattr(self._keys, f"{what}_per_{whose}")
                if name and most is not None and not self.dated.has_own_cap(whose, name, what):
                    setting = f"limits.{what}_per_{whose}={most}"
                    yield Claim(Limit(f"the limit per {whose} ({name})", setting, most), amount)
        paths = () if self._site.associations else lineage(job.account)
        for path in filter(self._accounts.__contains__, paths):
            for what, amount in amounts.items():
                if (most := getattr(self._accounts[path], f"max_{what}")) is not None:
                    yield Claim(
                        Limit(f"the limit of account {path}", f"max_{what}={most}", most), amount
                    )
        for path in filter(self._accounts.__contains__, lineage(job.account) * self._keys.quotas):
            if (quota := self._accounts[path].quota) is not None:
                limit = Limit(f"the quota of account {path}", f"quota={quota}", quota)
                yield Claim(limit, amounts["gpus"])
        yield from self.dated.claims(
            job.account, job.user, amounts["gpus"], job.hours_class, job.least_installed
        )
        if job.throttle:
            name, setting = f"the throttle of array {job.throttled}", f"%{job.throttle}"
            yield Claim(Limit(name, setting, job.throttle, limits.THROTTLE), 1)
        yield from self._slurm_claims(job, partition)

    def _slurm_claims(self, job: Asker, partition: str) -> Iterator[Claim]:
        held = self._amounts(job, partition)
        for applied in self.caps_on(job, partition):
            amount = held.get(applied.tres, 0)
            if amount and applied.kind not in _PER_JOB:
                limit = self._limit(applied)
                if "Mins" in applied.kind and self._site.qos:
                    amount *= self._site.qos.by_name.get(
                        job.qos.lower() or DEFAULT_QOS, Qos()
                    ).usage_factor
                yield Claim(limit, amount, applied.enforced)

    def _limit(self, applied: Applied) -> Limit:
        limit = Limit(f"the limit of {applied.scope}", applied.cap.written, applied.cap.most)
        if "RunMins" in applied.kind:
            return limit._replace(kind=limits.REMAINING)
        if applied.kind == "GrpTRESMins":
            is_safe = bool((self._site.enforcement or set()) & {"safe", "all"})
            return limit._replace(
                kind=limits.COMMITTED if is_safe else limits.SPENT,
                half_life_s=self._site.half_life_s * applied.decays,
                next_reset=self._next_reset,
            )
        return limit._replace(kind=limits.NODES) if applied.tres == billing.NODE else limit

    def caps_on(self, job: Asker, partition: str) -> tuple[Applied, ...]:
        """Slurm's caps on the job. An account that stands for a user is not one to Slurm."""
        names = job.account.split("/")
        is_user = job.account in self._accounts and self._accounts[job.account].is_user
        return self._caps_on(names[-2 if is_user else -1], job.user, job.qos, partition)

    def _amounts(self, job: Asker, partition: str) -> dict[str, float]:
        held = billing.amounts(
            cpus=job.cpus,
            memory_mb=job.memory_mb,
            nodes=job.nodes,
            gpus=job.gpus,
            gpu_type=job.asked_type,
            shards=job.shards,
        )
        rules = self._site.partitions.get(partition)
        return held | {
            JOBS: 1,
            "billing": int(rules.billing.of_amounts(held)) if rules else job.cpus,
        }

    # Limits on one job.

    def _refusal(self, job: Asker, partition: str) -> str | None:
        """Why the job could never start in this partition, even alone."""
        flags, held = self._site.qos_flags(job.qos), self._amounts(job, partition)
        if rules := self._site.partitions.get(partition):
            if why := rules.bars(["root", *job.account.lower().split("/")], job.qos.lower()):
                return why
            if job.nodes > (rules.max_nodes or FOREVER) and "partitionmaxnodes" not in flags:
                return f"over MaxNodes={rules.max_nodes} of partition {partition}"
            if 0 < job.nodes < rules.min_nodes and "partitionminnodes" not in flags:
                return f"under MinNodes={rules.min_nodes} of partition {partition}"
        if "," in job.partition:  # a longer job keeps to the partitions that allow its time limit
            longest = max(self.max_time(job, name)[0] for name in job.partition.split(","))
            if self.max_time(job, partition)[0] < min(longest, job.time_limit):
                return f"over the time limit of partition {partition}"
        for own in self.caps_on(job, partition):
            if own.enforced and own.kind in _PER_JOB and own.tres != JOBS:
                amount = held.get(own.tres, 0) / (job.nodes if own.kind == "MaxTRESPerNode" else 1)
                is_known = amount or own.tres.startswith("gres/")
                if own.kind == "MinTRES" and amount < own.cap.most and is_known:
                    return f"under {own.cap.written} of {own.scope}"
                if own.kind in ("MaxTRES", "MaxTRESPerNode") and amount > own.cap.most:
                    return f"over {own.cap.written} of {own.scope}"
        return None

    def max_time(self, job: Asker, partition: str) -> tuple[int, str]:
        """The longest time limit that the job may have in this partition, and what sets it."""
        found, held = [(self._keys.max_time_s, "limits.max_time")], self._amounts(job, partition)
        rules = self._site.partitions.get(partition)
        if rules and "partitiontimelimit" not in self._site.qos_flags(job.qos):
            found.append((rules.max_time_s, f"MaxTime of partition {partition}"))
        for own in self.caps_on(job, partition):
            if own.enforced and own.kind == "MaxTRESMins" and held.get(own.tres):
                most_s = int(own.cap.most * MINUTE / held[own.tres])
                found.append((most_s, f"{own.cap.written} of {own.scope}"))
        return min(found, key=lambda cap: cap[0])

    def max_times(self, jobs: pd.DataFrame) -> pd.DataFrame:
        """For each job, `cap_s` and what it is `set_by`, in the partition that allows the most."""
        columns = self._columns(jobs) or {name: jobs[name] for name in ("account", "user", "gpus")}
        for name in ("time_limit", "throttled", "throttle", "hours_class"):
            columns.pop(name, None)
        groups = pd.DataFrame(columns).groupby(list(columns), sort=False)
        askers = (Asker(**values) for values in groups.head(1).to_dict("records"))
        caps = [
            max(self.max_time(job, name) for name in job.partition.split(",")) for job in askers
        ]
        found = pd.DataFrame(caps, columns=["cap_s", "set_by"])
        return found.take(groups.ngroup().to_numpy()).set_axis(jobs.index)

    @property
    def caps_time(self) -> bool:
        """Whether anything caps any job's time limit."""
        times = [self._keys.max_time_s, *(own.max_time_s for own in self._site.partitions.values())]
        return min(times) < FOREVER or any(
            kind == "MaxTRESMins" for kind, _ in self._site.every_cap()
        )
