"""Site folders with a live queue, written as Slurm's commands would print them."""

import time

import numpy as np

NOW = int(time.time())
_SACCT = (
    "JobID|User|Account|Partition|Submit|Eligible|Start|End|Elapsed|Timelimit|State|NodeList|"
    "ReqTRES|AllocTRES"
)
_SQUEUE = (
    "JOBID|ARRAY_JOB_ID|ARRAY_TASK_ID|NAME|USER|ACCOUNT|PARTITION|STATE|REASON|SUBMIT_TIME|"
    "ELIGIBLE_TIME|START_TIME|TIME_LIMIT|TIME|NODES|TRES_ALLOC|DEPENDENCY|NODELIST"
)


def clock(seconds):
    days, rest = divmod(int(seconds), 86400)
    return f"{days}-" * bool(days) + f"{rest // 3600:02}:{rest // 60 % 60:02}:{rest % 60:02}"


class Site:
    """Times are given in seconds before NOW."""

    def __init__(self, folder, nodes=2, conf=""):
        self.folder, self.history, self.queue, self.states = folder, [], [], {}
        self.nodes, self.conf, self.files = nodes, conf, {"epoch.txt": str(NOW)}

    def _tres(self, gpus):
        return f"cpu={4 * gpus},mem={32 * gpus}G,node={-(-gpus // 8)},gres/gpu={gpus}"

    def ran(
        self,
        ago,
        length,
        *,
        gpus=8,
        limit=3600,
        user="ann",
        job_id=None,
        nodes="n1",
        state="COMPLETED",
    ):
        job_id, start, tres = job_id or 10**6 + len(self.history), NOW - ago, self._tres(gpus)
        end = start + length if state == "COMPLETED" else "Unknown"
        cells = [job_id, user, f"team{user[0]}", "gpu", start, start, start, end, clock(length)]
        self.history.append([*cells, clock(limit), state, nodes, tres, tres])

    def running(self, job_id, ago, nodes, *, gpus=8, limit=3600, user="ann"):
        self.ran(
            ago, ago, gpus=gpus, limit=limit, user=user, job_id=job_id, nodes=nodes, state="RUNNING"
        )
        self._listed(job_id, ago, gpus, limit, user, "RUNNING", "None", NOW - ago, ago, "", nodes)

    def pending(
        self,
        job_id,
        ago=60,
        *,
        gpus=8,
        limit=3600,
        user="ann",
        reason="Priority",
        after="",
        start="N/A",
        name="",
    ):
        self._listed(job_id, ago, gpus, limit, user, "PENDING", reason, start, 0, after, "", name)

    def _listed(
        self, job_id, ago, gpus, limit, user, state, reason, start, ran, after, nodes, name=""
    ):
        number, _, tasks = str(job_id).partition("_")
        eligible = start if reason == "BeginTime" else "N/A" if after else NOW - ago
        who = [
            job_id,
            number,
            tasks.strip("[]") or "N/A",
            name or f"j{number}",
            user,
            f"team{user[0]}",
            "gpu",
        ]
        when = [state, reason, NOW - ago, eligible, start, clock(limit), clock(ran)]
        self.queue.append([*who, *when, -(-gpus // 8), self._tres(gpus), after or "(null)", nodes])

    def write(self):
        def table(header, rows):
            return "\n".join([header, *("|".join(map(str, row)) for row in rows)])

        conf = (
            f"NodeName=n[1-{self.nodes}] CPUs=64 RealMemory=1000000 Gres=gpu:h100:8\n"
            f"PartitionName=gpu Nodes=n[1-{self.nodes}] Default=YES MaxTime=2-0\n"
            f"ClusterName=c\nSelectType=select/cons_tres\nSelectTypeParameters=CR_Core_Memory\n{self.conf}"
        )
        nodes = (
            f"NodeName=n{n} CPUTot=64 RealMemory=1000000 Gres=gpu:h100:8 Partitions=gpu\n"
            f"   State={self.states.get(n, 'MIXED')}\n"
            for n in range(1, self.nodes + 1)
        )
        files = {
            "jobs.txt": table(_SACCT, self.history),
            "squeue.txt": table(_SQUEUE, self.queue),
            "slurm.conf": conf,
            "nodes.txt": "\n".join(nodes),
        }
        self.folder.mkdir(exist_ok=True)
        for name, text in (files | self.files).items():
            if text is not None:
                (self.folder / name).write_text(text + "\n")
        return self.folder


def crowded(folder, nodes=125, pending=2000, days=14):
    """A full cluster under Fair Tree and backfill, with jobs of 1 to 64 GPUs from 40 users."""
    conf = (
        "PriorityType=priority/multifactor\nPriorityWeightFairshare=10000\nPriorityWeightAge=1000"
    )
    site, rng = Site(folder, nodes, conf), np.random.default_rng(0)
    users = [f"{team}{number}" for team in "abcdefgh" for number in range(5)]

    def job():
        gpus = int(rng.choice([1, 2, 4, 8, 16, 32, 64], p=[0.4, 0.15, 0.15, 0.2, 0.06, 0.03, 0.01]))
        limit = 3600 * int(rng.choice([1, 4, 12, 24, 48], p=[0.2, 0.3, 0.25, 0.2, 0.05]))
        return {"gpus": gpus, "limit": limit, "user": users[rng.integers(len(users))]}

    work_s = 0.85 * nodes * 8 * days * 86400
    while work_s > 0:
        asked = job()
        length = int(asked["limit"] * rng.random() ** 2) + 1
        site.ran(
            int(rng.integers(length, days * 86400)),
            length,
            nodes=f"n[1-{-(-asked['gpus'] // 8)}]",
            **asked,
        )
        work_s -= length * asked["gpus"]
    for node in range(1, nodes + 1):
        gpus = int(rng.choice([1, 2, 4, 8, 8, 8]))
        for _ in range(8 // gpus):
            asked = job() | {"gpus": gpus}
            site.running(
                len(site.queue) + 1, int(rng.integers(1, asked["limit"] // 3)), f"n{node}", **asked
            )
    for ago in np.sort(rng.integers(1, 2 * 86400, pending))[::-1]:
        site.pending(len(site.queue) + 1, int(ago), **job())
    return site.write()
