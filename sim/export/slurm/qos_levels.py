"""Puts the cell's QOS into Slurm's database, and makes QOS for the priorities of jobs."""

import pandas as pd

from sim.export.slurm.commands import sacctmgr_name
from sim.export.slurm.conf_lines import clock
from sim.export.slurm.database import ROOT, Database
from sim.export.target import MOST_LEVELS, Translation
from sim.policies.fair_tree.settings import Settings
from sim.sites.slurm.qos import Qos
from sim.sites.slurm.site import DEFAULT_QOS


def set_qos(
    database: Database,
    settings: tuple[Settings, Settings],
    jobs: pd.DataFrame,
    translation: Translation,
    *,
    by_priority: bool,
) -> None:
    """`settings` are those of the files, and those that are wanted."""
    was, wanted = settings
    levels: dict[str, Qos] = dict(wanted.qos)
    named = jobs.qos.fillna("").str.lower()
    ranks_matter = wanted.priority_weight_qos or wanted.preempt_type == "qos"
    if ranks_matter and (named == "").all():
        levels |= _for_priorities(database, jobs, translation, wanted.preempt_type == "qos")
    elif by_priority:
        levels = _ranked(levels, jobs.priority.groupby(named.replace("", DEFAULT_QOS)), translation)
    elif ranks_matter and (named == "").any():
        translation.omitted.append("the priorities of jobs without a QOS, where others have one")
    for name, level in levels.items():
        _write(database, name, was.qos.get(name, Qos()), level)
    for victim in sorted({victim for own in levels.values() for victim in own.preempt}):
        _write(database, victim, Qos(), Qos())


def _for_priorities(
    database: Database, jobs: pd.DataFrame, translation: Translation, preempts: bool
) -> dict[str, Qos]:
    """A job cannot state a priority in Slurm, so each becomes a QOS like the usual one."""
    priorities = sorted(map(int, jobs.priority.unique()))
    if len(priorities) == 1:
        return {}
    if len(priorities) > MOST_LEVELS:
        translation.omitted.append(
            f"the jobs' priorities: {len(priorities):,} are too many for QOS"
        )
        translation.routing = translation.routing._replace(has_priorities=False)
        return {}
    names = {priority: f"priority{priority}" for priority in priorities}
    for name in names.values():
        _add(database, name).update(database.qos.get(DEFAULT_QOS, {}))
    translation.routing = translation.routing._replace(qos=names)
    translation.notes.append(
        f"Jobs must state their priority with --qos: {', '.join(names.values())}. The replay "
        "assumes that they do."
    )
    return {
        name: Qos(priority - min(0, priorities[0]), frozenset([*names.values()][: at * preempts]))
        for at, (priority, name) in enumerate(names.items())
    }


def _ranked(
    levels: dict[str, Qos], priorities: "pd.api.typing.SeriesGroupBy", translation: Translation
) -> dict[str, Qos]:
    """Each QOS that jobs use preempts those of lower priority, and the global exemption holds."""
    used = {str(name): levels.get(str(name), Qos()) for name, _ in priorities}
    if (priorities.nunique() > 1).any():
        translation.omitted.append(
            "the jobs' priorities, which differ within a QOS: those of the site's QOS stand in"
        )
    else:
        ranks = priorities.first().rank(method="dense").astype(int)
        own = pd.Series({name: level.priority for name, level in used.items()})
        if not own.rank(method="dense").astype(int).eq(ranks).all():
            used = {name: level._replace(priority=int(ranks[name])) for name, level in used.items()}
    return levels | {
        name: level._replace(
            preempt=frozenset(other for other in used if used[other].priority < level.priority),
            preempt_exempt_time_s=None,
        )
        for name, level in used.items()
    }


def _add(database: Database, name: str) -> dict[str, str]:
    """Return a QOS's options. A new one may be used by everyone."""
    if name not in database.qos:
        database.qos[sacctmgr_name("QOS", name)] = {}
        for holder, options in database.associations.items():
            allowed = options.get("qos", "")
            if name not in allowed.split(",") and (holder == ROOT or allowed[:1] not in "+-"):
                options["qos"] = ",".join(sorted([*filter(None, allowed.split(",")), name]))
    return database.qos[name]


def _write(database: Database, name: str, was: Qos, level: Qos) -> None:
    options, exempt_s = _add(database, name), level.preempt_exempt_time_s
    written = {
        "priority": str(level.priority),
        "preempt": ",".join(sorted(level.preempt)),
        "preemptexempttime": "" if exempt_s is None else clock(exempt_s),
        "usagefactor": f"{level.usage_factor:f}",
    }
    for (key, text), old, new in zip(written.items(), was, level, strict=True):
        if old != new:
            options[key] = text
