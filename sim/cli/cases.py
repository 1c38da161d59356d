"""What `collective`, `steptime` and `calibrate` share: their keys, their tables and their files."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sim.cli.arguments import parse_arguments
from sim.config import clusters, presets
from sim.config.clusters import ClusterKeys
from sim.config.compose import Composer
from sim.config.node_groups import one_kind
from sim.io.files import write_whole
from sim.model import keys
from sim.model.errors import InputError, suggest
from sim.model.schema import OUTPUT, Key, declared, one_of
from sim.network.predictions import HARDWARE_KEYS, Predictor, predict_table

CLUSTER_KEYS = {
    "cluster": Key(one_of(*presets.names("cluster")), "A preset.", presets.GROUPS["cluster"]),
    **{f"cluster.{name}": key for name, key in declared(ClusterKeys).items()},
}
CLUSTER_SECTION = {
    "Cluster. A key may go without its `cluster.`, unless one above has its name.": CLUSTER_KEYS
}
OUTPUT_SECTION = {
    "Output": {
        "out": Key(OUTPUT, "For a table: the file to write. Null: standard output."),
        "plot": Key(OUTPUT, "For one case: draw a figure, such as FILE.png."),
    }
}


class Query(NamedTuple):
    """The arguments of `collective`, `steptime` or `calibrate`."""

    paths: list[Path]
    case: dict[str, Any]
    """The command's own keys. Like `cluster`, they are parsed with each row of a table."""
    cluster: dict[str, Any]
    stated: set[str]
    """The cluster's keys that the user chose, by a file or a key."""
    out: Path | None
    plot: Path | None


def read_query(args: Sequence[str], own_keys: Iterable[str]) -> Query:
    arguments = parse_arguments(args)
    own = [*(key for key in own_keys if key not in HARDWARE_KEYS), "cluster", "out", "plot"]
    case: dict[str, Any] = {}
    explicit: dict[str, Any] = {}
    for key, (value, *others) in arguments.overrides.items():
        if others:
            raise InputError(f"{key} takes one value. For several cases, give a table.")
        short = key.removeprefix("cluster.")
        if key in own:
            case[key] = value
        elif short.partition(".")[0] in declared(ClusterKeys):
            explicit = presets.overlay(explicit, presets.nested(short, value))
        else:
            valid = [*own, *HARDWARE_KEYS, *CLUSTER_KEYS]
            raise InputError(f"Unknown key {key}. {suggest(key, valid)}")
    preset = Composer().preset(
        "cluster", str(case.pop("cluster", None) or presets.GROUPS["cluster"])
    )
    cluster = _with_equal_nodes(clusters.resolve(preset, explicit), explicit)
    stated = {key for key in preset if cluster[key] != preset[key]} | set(explicit)
    out, plot = (keys.path(case.pop(key, None)) for key in ("out", "plot"))
    paths = [Path(path).expanduser() for path in arguments.paths]
    if out and any(out.resolve() == path.resolve() for path in paths):
        raise InputError(f"out={out} is also an input. Name another file.")
    case = {key: value for key, value in case.items() if value is not None}
    return Query(paths, case, cluster, stated, out, plot)


def _with_equal_nodes(cluster: dict[str, Any], explicit: dict[str, Any]) -> dict[str, Any]:
    """Check a cluster's keys, and reduce a list of nodes to its one kind."""
    site = ClusterKeys.parse("cluster", cluster)
    if site.listing:
        cluster = presets.overlay(one_kind(cluster, site.listing, explicit.get("gpu")), explicit)
        cluster["node_groups"] = []
        site = ClusterKeys.parse("cluster", cluster)
    if "oversubscription" in explicit and not site.nodes_per_rack:
        warn(["oversubscription does nothing without nodes_per_rack."])
    return cluster


def answer_table(query: Query, known: tuple[str, ...], predict: Predictor, column: str) -> None:
    """Write the table with a column of predictions added, to `out` or standard output."""
    if len(query.paths) > 1 or query.plot:
        raise InputError("Give one table, and no plot=, which is for a single case.")
    cells, predictions, warnings = predict_table(
        query.paths[0], known, predict, query.case, query.cluster
    )
    warn(warnings)
    text = cells.assign(**{column: [f"{value:.6g}" for value in predictions]}).to_csv(
        index=False, lineterminator="\n"
    )
    if query.out:
        write_whole(query.out, text)
        print(f"Wrote {len(cells):,} predictions to {query.out}")
    else:
        print(text, end="")


def refuse_out(query: Query) -> None:
    if query.out:
        raise InputError(
            "out= needs a table of cases. For a figure of one case, write plot=FILE.png."
        )


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)


def show(rows: Iterable[Sequence[str]]) -> None:
    """Print columns of text, each as wide as its longest cell."""
    table = [list(row) for row in rows]
    widths = [
        max(len(row[n]) for row in table if len(row) > n + 1)
        for n in range(max(map(len, table)) - 1)
    ]
    for row in table:
        print("  ".join([*map(str.ljust, row[:-1], widths), *row[-1:]]).rstrip())
