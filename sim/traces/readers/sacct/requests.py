"""Adds what a job asked of the scheduler: its array, dependencies, partitions and nodes.

Most of that is only in SubmitLine, which has what was typed and nothing from #SBATCH lines.
"""

import re
from collections.abc import Callable

import pandas as pd

from sim.io import cells as parse
from sim.io.table import TEXT
from sim.model.constraints import nodes_matching
from sim.model.errors import InputError
from sim.model.hosts import expand_hosts
from sim.model.submit_line import OPTIONS, options_in
from sim.traces.records import Records

_THROTTLE = r"(?s)^.*(%\d{1,9})\]?$"
_CONDITION = re.compile(r"(after(?:any|ok|notok|corr|burstbuffer)?)((?::\d+(?:_\d+)?(?:\+\d+)?)+)")
_WORTH_READING = (
    r" (?:-[A-Za-z]*[adwxC]|--(?:arr|dep|exc|res|nic|nod|con)|(?:-\w*p|--par[\w]*)[= ]?\S*,)"
)
_MOST_HOSTS = 2000


def add_requests(records: Records, field: Callable[[str], pd.Series]) -> None:
    """`field` gives the cells of one of sacct's fields, or blanks."""
    rows = records.rows
    asked = _options(field("SubmitLine")).reindex(rows.index)
    rows["array"] = _arrays(rows.job_id, asked["array"])
    rows["partition"] = _partitions(rows.partition, asked.partition)
    rows["exclusive"] = asked.exclusive.where(
        asked.exclusive.isna() | (asked.exclusive == "user"), "node"
    )
    rows["reservation"] = parse.names(field("Reservation")).fillna(asked.reservation)
    rows["nice"] = parse.numbers(asked.nice.replace("yes", "100").fillna(""), "point")
    nodes = field("NodeList")
    rows["node_list"] = parse.names(nodes.mask(nodes == "None assigned", ""))
    _add_constraints(records, parse.names(field("Constraints")).fillna(asked.constraint), asked)
    if asked.dependency.notna().any():
        names = parse.names(field("JobName")).fillna(asked["job-name"])
        _add_dependencies(records, asked.dependency.dropna(), names)


def _options(lines: pd.Series) -> pd.DataFrame:
    """Return a column for each option, by its long name. One without a value is `yes`."""
    if not lines.str.contains("singleton", regex=False).any():  # which needs every job's name
        lines = lines[lines.str.contains(_WORTH_READING)]
    codes, distinct = lines.factorize()
    stated = [{name: value or "yes" for name, value in options_in(line)} for line in distinct]
    found = pd.DataFrame(stated, columns=OPTIONS, dtype=TEXT).rename(columns=lambda name: name[2:])
    return found.take(codes).set_axis(lines.index)


def _arrays(ids: pd.Series, ranges: pd.Series) -> pd.Series:
    """Name each task's array, with its throttle: `7%2`. A row of pending tasks shows that too."""
    tasks = ids[ids.str.match(r"\d+_")]
    names = tasks.str.replace(r"(?s)_.*", "", regex=True)
    stated = ranges.reindex(tasks.index).fillna(tasks)
    stated = stated[stated.str.match(_THROTTLE)].str.replace(_THROTTLE, r"\1", regex=True)
    throttles = stated.groupby(names).first()
    return (names + names.map(throttles).astype(names.dtype).fillna("")).reindex(ids.index)


def _partitions(ran_in: pd.Series, named: pd.Series) -> pd.Series:
    """Partition shows only where a job ran. A list without that one was changed later."""
    several = named[named.str.contains(",", regex=False).fillna(False).astype(bool)]
    pairs = zip(several, ran_in[several.index].fillna(""), strict=True)
    kept = several[
        pd.Series([own in names.split(",") for names, own in pairs], several.index, bool)
    ]
    return kept.reindex(ran_in.index).fillna(ran_in)


def _add_constraints(records: Records, features: pd.Series, asked: pd.DataFrame) -> None:
    """Join the features, --nodelist and --exclude in one expression."""
    stated = pd.DataFrame({"features": features, "only": asked.nodelist, "but": asked.exclude})
    stated = stated.dropna(how="all").fillna("")
    nodes = records.rows.nodes[stated.index].fillna(1)
    cases = list(zip(stated.features, stated.only, stated.but, nodes, strict=True))
    spelled = {case: _constraint(*case) for case in set(cases)}
    found = pd.Series([spelled[case] for case in cases], stated.index, features.dtype)
    records.rows["constraint"] = found
    what = "with a constraint or a list of nodes in a form that is not modelled, and so ignored"
    records.note(found.isna().reindex(records.rows.index, fill_value=False), what)


def _constraint(features: str, only: str, but: str, nodes: float) -> str | None:
    """None for what has no such form: counts of features, or fewer named nodes than the job has."""
    features = features.replace(",", "&").replace("[", "(").replace("]", ")")
    try:
        wanted, unwanted = (expand_hosts(text, "", _MOST_HOSTS) for text in (only, but))
        parts = [f"({features})"] * bool(features) + [f"({'|'.join(wanted)})"] * bool(wanted)
        text = "&".join([*parts, *(f"!{name}" for name in unwanted)])
        nodes_matching(text, ())
    except (InputError, ValueError):
        return None
    return None if "*" in text or "/" in only + but or 0 < len(wanted) < nodes else text


def _add_dependencies(records: Records, stated: pd.Series, names: pd.Series) -> None:
    """Write each job's `after`. It did run, so whether a parent had to succeed plays no part."""
    rows = records.rows
    before = _singletons(rows, names, stated.index[stated.str.contains("singleton")])
    after = {}
    for row, text, job_id in zip(stated.index, stated, rows.job_id[stated.index], strict=True):
        ids = [_awaited(part, job_id, before.get(row, [])) for part in text.lower().split(",")]
        if None not in ids:
            after[row] = " ".join(name for part in ids for name in part or ())
    rows["after"] = parse.names(pd.Series(after, dtype=stated.dtype)).reindex(rows.index)
    unread = pd.Series(rows.index.isin(stated.index.difference(list(after))), rows.index)
    records.note(unread, "with a dependency in a form that is not modelled, eligible as recorded")


def _awaited(condition: str, job_id: str, same_name: list[str]) -> list[str] | None:
    if condition == "singleton":
        return same_name
    if not (
        found := _CONDITION.fullmatch(condition if ":" in condition else f"afterany:{condition}")
    ):
        return None
    ids = found[2].split(":")[1:]
    if found[1] == "aftercorr" and "_" in job_id:
        return [f"{array}_{job_id.partition('_')[2]}" for array in ids]
    return [f"after:{name}" for name in ids] if found[1] == "after" else ids


def _singletons(rows: pd.DataFrame, names: pd.Series, singletons: pd.Index) -> dict[int, list[str]]:
    """For each, the user's earlier jobs of that name, back to the singleton before it."""
    jobs = rows[["job_id", "user", "order"]].assign(name=names, alone=rows.index.isin(singletons))
    jobs = jobs[jobs.name.isin(jobs.name[jobs.alone]) & rows.start.notna()].sort_values("order")
    before = {}
    for _, same in jobs.groupby(["user", "name"]):
        earlier: dict[str, None] = {}
        for row, job_id, alone in zip(same.index, same.job_id, same.alone, strict=True):
            if job_id not in earlier:  # a requeued job has a row for each attempt
                if alone:
                    before[row], earlier = list(earlier), {}
                earlier[job_id] = None
    return before
