"""A second simulator: slow, with no indexes, and written straight from the manual's rules.

It shares no code with `sim`. It handles a cluster without racks, compact shapes, and durations
as recorded; and it judges every waiting job's cause after every pass.
"""

import math
from collections import Counter
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property

INTERVAL = 300


@dataclass(eq=False)
class Job:
    order: int
    job_id: str
    submit: int
    duration: int
    gpus: int
    account: str
    user: str
    priority: int
    min_runtime: int
    time_limit: int
    preemptible: bool
    done: int = 0
    waits: Counter = field(default_factory=Counter)

    @cached_property
    def path(self):
        names = self.account.split("/")
        accounts = ["/".join(names[: n + 1]) for n in range(len(names))]
        return [*accounts, f"{self.account}/{self.user}"]


@dataclass(eq=False)
class Attempt:
    job: Job
    start: int
    nodes: dict
    protected_until: float
    funded: bool
    end: int | None = None


def place(gpus, free, size):
    nodes = range(len(free))
    if gpus <= size:
        roomy = [node for node in nodes if free[node] >= gpus]
        return {min(roomy, key=free.__getitem__): gpus} if roomy else None
    chosen = dict.fromkeys([node for node in nodes if free[node] == size][: gpus // size], size)
    if rest := gpus % size:
        left = [node for node in nodes if node not in chosen and free[node] >= rest]
        chosen |= {max(left, key=free.__getitem__): rest} if left else {}
    return chosen if sum(chosen.values()) == gpus else None


class Simulator:
    """FIFO; subclasses change the order, the rights to preempt, and protection."""

    def __init__(self, rows, nodes, size, checkpoint_s=0):
        rows = sorted(rows, key=lambda row: row["submit"])
        self.jobs = [Job(order, **row) for order, row in enumerate(rows)]
        self.nodes, self.size, self.checkpoint_s = nodes, size, checkpoint_s
        self.now, self.queue, self.running, self.history = 0, [], [], []
        self.coming = [(job.submit, job) for job in self.jobs]

    def run(self, until):
        while (self.coming or self.queue or self.running) and self.now < until:
            now = self.now
            for attempt in [attempt for attempt in self.running if self.end_of(attempt) == now]:
                self.stop(attempt)
            joined = [job for time, job in self.coming if time == now]
            self.coming = [(time, job) for time, job in self.coming if time != now]
            self.queue += joined
            exposed = any(
                attempt.start < attempt.protected_until == now for attempt in self.running
            )
            self.schedule(self.queue if exposed or now % INTERVAL == 0 else joined)
            times = [until, now - now % INTERVAL + INTERVAL, *(time for time, _ in self.coming)]
            times += [
                t
                for attempt in self.running
                for t in (self.end_of(attempt), attempt.protected_until)
            ]
            later = min(time for time in times if time > now)
            for job in self.queue:
                job.waits[self.cause(job)] += later - now
            self.now = later
        return self

    def end_of(self, attempt):
        return attempt.start + attempt.job.duration - attempt.job.done

    def free(self, without=()):
        held = [attempt.nodes for attempt in self.running if attempt not in without]
        return [self.size - sum(own.get(node, 0) for own in held) for node in range(self.nodes)]

    def place(self, job, without=()):
        return place(job.gpus, self.free(without), self.size)

    def stop(self, attempt):
        attempt.end = self.now
        self.running.remove(attempt)

    def unsaved(self, attempt):
        return (self.now - attempt.start) % self.checkpoint_s if self.checkpoint_s else 0

    def start(self, job, victims=()):
        funded, protection = self.terms(job)
        for victim in victims:
            self.stop(victim)
            victim.job.done += self.now - victim.start - self.unsaved(victim)
            victim.job.waits["held"] += 1
            self.coming.append((self.now + 1, victim.job))
        self.queue.remove(job)
        self.running.append(Attempt(job, self.now, self.place(job), self.now + protection, funded))
        self.history.append(self.running[-1])

    def schedule(self, lookers):
        while self.queue and self.place(head := min(self.queue, key=lambda job: job.order)):
            self.start(head)

    def terms(self, job):
        return True, 0

    def outranked(self, job):
        return []

    def over_budget(self, job):
        return False

    def cause(self, job):
        outranked = self.outranked(job)
        reclaimable = [attempt for attempt in outranked if attempt.protected_until <= self.now]
        if self.place(job, reclaimable):
            return "policy"
        if sum(self.free(reclaimable)) >= job.gpus:
            return "fragmentation"
        if sum(self.free(outranked)) >= job.gpus:
            return "protection"
        return "budget" if self.over_budget(job) else "capacity"


class Priority(Simulator):
    def schedule(self, lookers):
        while self.start_best(lookers):
            pass

    def start_best(self, lookers):
        for job in sorted(self.queue, key=self.rank):
            victims = []
            for attempt in self.outranked(job) if job in lookers else []:
                exposed = attempt.protected_until <= self.now and attempt.start < self.now
                if exposed and not self.place(job, victims):
                    victims.append(attempt)
            if self.place(job, victims):
                for victim in reversed(victims):
                    if self.place(job, others := [v for v in victims if v is not victim]):
                        victims = others
                self.start(job, victims)
                return True
        return False

    def rank(self, job):
        return (-job.priority, job.order)

    def terms(self, job):
        return True, 0 if job.preemptible else math.inf

    def outranked(self, job):
        """In order of preference."""
        lower = [attempt for attempt in self.running if attempt.job.priority < job.priority]
        return sorted(
            lower, key=lambda attempt: (attempt.job.priority, -attempt.start, -attempt.job.order)
        )


class FairShare(Priority):
    def __init__(self, *args, weights, window_s, max_protection_s, **keys):
        super().__init__(*args)
        self.window_s, self.max_protection_s, self.keys = window_s, max_protection_s, keys
        self.shares, self.ratios = {"": Fraction(1)}, {}
        for path, weight in sorted(weights.items()):
            parent = path.rpartition("/")[0]
            total = sum(w for other, w in weights.items() if other.rpartition("/")[0] == parent)
            self.shares[path] = self.shares[parent] * Fraction(weight, total)
        for job in self.jobs:
            users = {other.user for other in self.jobs if other.account == job.account}
            self.shares[job.path[-1]] = self.shares[job.account] / len(users)

    def ratio(self, branch):
        moment = (branch, self.now, len(self.history), len(self.running))
        if moment not in self.ratios:
            self.ratios[moment] = self.usage_over_budget(branch)
        return self.ratios[moment]

    def usage_over_budget(self, branch):
        since, used = self.now - self.window_s, 0
        if self.keys.get("usage") == "tumbling":
            since = self.now - self.now % self.window_s
        for attempt in self.history:
            if branch in attempt.job.path:
                end = max(self.now, attempt.protected_until) if attempt.end is None else attempt.end
                charge = 1 if attempt.funded else Fraction(self.keys.get("borrowed_charge", 1))
                used += charge * attempt.job.gpus * max(0, end - max(attempt.start, since))
        budget = self.shares[branch] * self.nodes * self.size * self.window_s
        return float(used / budget) if budget else math.inf

    def rank(self, job):
        def key(branch):
            held = sum(attempt.job.gpus for attempt in self.running if branch in attempt.job.path)
            share = self.shares[branch]
            return (self.ratio(branch), held / share if share else math.inf, branch)

        return ([key(branch) for branch in job.path], super().rank(job))

    def terms(self, job):
        funded = self.ratio(job.account) < 1
        protected = funded or self.keys.get("protect") == "all"
        return funded, min(job.min_runtime, self.max_protection_s) if protected else 0

    def over_budget(self, job):
        return self.ratio(job.account) >= 1 and not self.keys.get("rebalance_surplus")

    def outranked(self, job):
        found = {}
        for attempt in [] if self.over_budget(job) else self.running:
            theirs = [branch for branch in attempt.job.path if branch not in job.path]
            ours = [branch for branch in job.path if branch not in attempt.job.path]
            if not theirs:
                continue
            may = self.ratio(theirs[0]) > 1.1 * self.ratio(ours[0])
            own, other = self.ratio(job.account), self.ratio(attempt.job.account)
            by_accounts = self.keys.get("borrowers") != "by_branch"
            if by_accounts and own < 1 <= other and other > 1.1 * own:
                may = True
            if may and not (by_accounts and other < 1 <= own):
                payer = theirs[0] if attempt.job.account == job.account else attempt.job.account
                ratios = [-self.ratio(branch) for branch in theirs[:-1] or theirs]
                lost = attempt.job.gpus * self.unsaved(attempt)
                funded = by_accounts and self.ratio(payer) < 1
                found[attempt] = (funded, ratios, lost, -attempt.job.order)
        return sorted(found, key=found.get)
