"""Small random sites, in Slurm's files, on which every resource and kind of limit binds."""

import random

import pandas as pd

EPOCH = 1_767_571_200 - 1500
"""Time 0 is 25 minutes before a midnight, so that usage is reset during the replay."""
_NODES = (
    "CPUs=16 RealMemory=64000 Gres=gpu:h100:4 Features=fast",
    "CPUs=8 RealMemory=32000 Gres=gpu:a100:2,shard:8",
    "CPUs=16 RealMemory=48000 Gres=gpu:a100:2,gpu:h100:2",
    "CPUs=24 RealMemory=64000 Gres=gpu:h100:8",
)
_QOS_LIMITS = {
    "GrpTRES": ("gres/gpu=6", "cpu=20,mem=60G", "node=2", "gres/gpu:h100=4", "billing=30"),
    "GrpJobs": ("3",),
    "GrpTRESRunMins": ("gres/gpu=90",),
    "GrpTRESMins": ("gres/gpu=100",),
    "GrpWall": ("60",),
    "MaxTRES": ("gres/gpu=4",),
    "MaxWall": ("8",),
    "MaxTRESPU": ("gres/gpu=4", "node=1", "gres/shard=4"),
    "MaxJobsPU": ("2",),
    "MaxTRESPA": ("cpu=16",),
}
_OF_ACCOUNTS = ("", ":GrpTRES=gres/gpu=5", ":MaxJobs=2", ":GrpJobs=4", ":GrpTRESMins=cpu=400")
_OF_PARTITIONS = ("", "", "QOS=part", "ExclusiveUser=YES", "MaxTime=10", "PriorityTier=2")


def random_site(seed, folder):
    """Write a site's files into the folder. Returns its jobs, and the keys that name the files."""
    rng = random.Random(seed)
    nodes = [rng.choice(_NODES) for _ in range(3)] + [_NODES[0], _NODES[1]]
    files = {
        "slurm.conf": [
            "ClusterName=random",
            f"AccountingStorageEnforce=limits{rng.choice(['', ',safe'])}",
            "PriorityWeightFairshare=1000",
            rng.choice(["PriorityDecayHalfLife=20", "PriorityUsageResetPeriod=DAILY"]),
            *(f"NodeName=n{number} {node}" for number, node in enumerate(nodes)),
            f"PartitionName=all Nodes=n[0-4] Default=YES {rng.choice(_OF_PARTITIONS)}",
            f"PartitionName=some Nodes=n[2-4] {rng.choice(_OF_PARTITIONS)}",
        ],
        "qos.txt": _qos(rng),
        "tree.cfg": [
            "Cluster - 'random'",
            "Parent - 'root'",
            *(f"Account - '{name}':Fairshare=1{rng.choice(_OF_ACCOUNTS)}" for name in "ab"),
        ],
        "events.txt": ["NodeName|TimeStart|TimeEnd|State"]
        + [f"n{rng.randrange(5)}|{_span(rng)}|{state}" for state in ("DRAIN", "DOWN")],
        "reservations.txt": [
            "Name|TimeStart|TimeEnd|NodeName|Flags",
            f"repair|{_span(rng)}|n[0-1]|MAINT",
            f"course|{_span(rng)}|n3|",
        ],
    }
    for name, lines in files.items():
        (folder / name).write_text("\n".join(lines) + "\n", encoding="utf-8")
    site = {"qos_file": "qos.txt", "events": "events.txt", "reservations": "reservations.txt"}
    keys = {f"site.{key}": folder / name for key, name in site.items()}
    keys |= {"cluster.file": folder / "slurm.conf", "accounts.file": folder / "tree.cfg"}
    return pd.DataFrame(_jobs(rng)), keys


def _span(rng):
    start = EPOCH + rng.randrange(1, 2000)
    return f"{start}|{start + rng.randrange(60, 900)}"


def _qos(rng):
    rows = ["|".join(["Name", "Priority", "Flags", *_QOS_LIMITS])]
    for name in ("normal", "high", "part"):
        cells = [rng.choice(own) if rng.random() < 0.2 else "" for own in _QOS_LIMITS.values()]
        rows.append("|".join([name, "1", rng.choice(["", "OverPartQOS"]), *cells]))
    return rows


def _jobs(rng):
    def sometimes(chance, *values):
        return rng.choice(values) if rng.random() < chance else None

    rows, submit = [], EPOCH
    for number in range(40):
        gpus, duration = rng.choice([0, 0.25, 0.5, 1, 1, 1, 2, 2, 4, 6]), rng.randrange(900)
        rows.append(
            {
                "job_id": f"j{number}",
                "submit": submit,
                "duration": duration * (rng.random() > 0.05),
                "time_limit": duration + rng.choice([-30, 1, 300]) if duration > 30 else 60,
                "gpus": gpus if number else 1,
                "nodes": sometimes(0.2 * (gpus in (0, 2, 4)), 2),
                "cpus": sometimes(0.8, 1, 2, 6, 8, 16) or (4 if not gpus else None),
                "memory_gb": sometimes(0.8, 1, 8, 24, 40),
                "gpu_type": sometimes(0.3 * bool(gpus), "h100", "a100"),
                "account": rng.choice("ab"),
                "user": rng.choice("uvw"),
                "priority": rng.randrange(3),
                "min_runtime": rng.choice([0, 200]),
                "qos": rng.choice(["normal", "high"]),
                "partition": rng.choice(["all", "all", "some", "some,all"]),
                "exclusive": sometimes(0.1, "node", "user"),
                "constraint": sometimes(0.1, "fast", "!n0"),
                "reservation": sometimes(0.1, "course"),
                "array": sometimes(0.3 * (number < 20), "x%1", "y%2"),
                "after": sometimes(
                    0.3 * (number >= 20), "x", f"j{number - 1}", "after:j3+1", "j4 j5"
                ),
            }
        )
        submit += rng.choice([0, 0, 7, 60, 150])
    return rows
