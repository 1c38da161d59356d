"""The `site` keys: Slurm's files and the site's calendar, whose rules hold under every policy."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from sim.config.clusters import ClusterKeys
from sim.config.dated import BY_DATE, OUTAGES, START_HOURS, ByDate, StartHours
from sim.io.files import read_text
from sim.model import keys
from sim.model.dates import Moment
from sim.model.schema import INPUT, Group, key
from sim.sites.slurm.nodes import is_slurm_conf

SHARED_WITH_POLICY = ("slurm_conf", "qos_file")
"""Keys that `fair_tree` has too. Given to it, they hold for the policies beside it as well."""


class SiteKeys(Group):
    slurm_conf: Path | None = key(
        None, INPUT, "Partitions' rules. Null: policy.slurm_conf, or else cluster.file."
    )
    qos_file: Path | None = key(None, INPUT, "The limits of each QOS. Null: policy.qos_file.")
    events: Path | None = key(None, INPUT, "Drains and downtime, from sacctmgr show event.")
    reservations: Path | None = key(None, INPUT, "From sacctmgr show reservation, or scontrol.")

    capacity: ByDate = key(None, BY_DATE, "The GPUs installed, by date. Null: the whole cluster.")
    outages: tuple[tuple[Moment, Moment], ...] = key(
        None, OUTAGES, "When the whole cluster is closed."
    )
    start_hours: tuple[StartHours, ...] = key(
        None, START_HOURS, "When jobs may start, by time limit."
    )

    def with_files_of(self, policy: Mapping[str, Any], cluster: ClusterKeys) -> Self:
        """Fill in the files that other keys name. A plug-in's keys may mean something else."""
        is_slurm = policy.keys() >= set(SHARED_WITH_POLICY)
        conf, qos = (keys.path(policy[name]) if is_slurm else None for name in SHARED_WITH_POLICY)
        if (
            not (self.slurm_conf or conf)
            and cluster.file
            and is_slurm_conf(read_text(cluster.file))
        ):
            conf = cluster.file
        return self.replace(slurm_conf=self.slurm_conf or conf, qos_file=self.qos_file or qos)
