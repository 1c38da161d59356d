"""What `collective`, `steptime` and `calibrate` share: their keys, their tables and their files."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sim.cli.arguments import parse_arguments
from sim.cli.configure import nested, plain_value
from sim.config import clusters, presets
from sim.model import keys
from sim.model.errors import InputError, suggest
from sim.network.predictions import HARDWARE_KEYS, Predictor, predict_table
from sim.scenario.node_groups import one_kind
from sim.store.staging import write_whole


class Request(NamedTuple):
    paths: list[Path]
    case: dict[str, Any]
    cluster: dict[str, Any]
    stated: set[str]
    """The cluster's keys that the user chose, by a file or a key."""
    out: Path | None
    plot: Path | None


def read_request(args: Sequence[str], own_keys: Iterable[str]) -> Request:
    """A cluster key may go without its `cluster.`, unless the command has a key of that name."""
    arguments, own = parse_arguments(args), [key for key in own_keys if key not in HARDWARE_KEYS]
    default = presets.preset("cluster", "h100")
    case: dict[str, Any] = {}
    explicit: dict[str, Any] = {}
    for key, values in arguments.overrides.items():
        if len(values) > 1:
            raise InputError(f"{key} takes one value. For several cases, give a table.")
        short = key.removeprefix("cluster.")
        if key in (*own, "cluster", "out", "plot"):
            case[key] = plain_value(values[0])
        elif short.partition(".")[0] in default:
            explicit = presets.overlay(explicit, nested(short, plain_value(values[0])))
        else:
            valid = [*own, "cluster", "out", "plot", *(f"cluster.{name}" for name in default)]
            raise InputError(f"Unknown key {key}. {suggest(key, valid)}")
    name = case.pop("cluster", None)
    preset = presets.preset(
        "cluster", keys.choice("cluster", name or "h100", presets.names("cluster"))
    )
    cluster = clusters.resolve(preset, explicit)
    site = clusters.cluster_settings(cluster)
    if site.listing:
        cluster = presets.overlay(one_kind(cluster, site.listing, explicit.get("gpu")), explicit)
        cluster["node_groups"] = []
        site = clusters.cluster_settings(cluster)
    if "oversubscription" in explicit and not site.hardware.nodes_per_rack:
        warn(["oversubscription does nothing without nodes_per_rack."])
    stated = {key for key in default if cluster[key] != preset[key]} | set(explicit)
    out, plot = (
        Path(given).expanduser() if (given := case.pop(key, None)) else None
        for key in ("out", "plot")
    )
    paths = [Path(path).expanduser() for path in arguments.paths]
    if out and any(out.resolve() == path.resolve() for path in paths):
        raise InputError(f"out={out} is also an input. Name another file.")
    case = {key: value for key, value in case.items() if value is not None}
    return Request(paths, case, cluster, stated, out, plot)


def answer_table(request: Request, known: tuple[str, ...], predict: Predictor, column: str) -> None:
    """The same rows with one more column, in `out` or on standard output."""
    if len(request.paths) > 1 or request.plot:
        raise InputError("Give one table, and no plot=, which is for a single case.")
    cells, predictions, warnings = predict_table(
        request.paths[0], known, predict, request.case, request.cluster
    )
    warn(warnings)
    text = cells.assign(**{column: [f"{value:.6g}" for value in predictions]}).to_csv(
        index=False, lineterminator="\n"
    )
    if request.out:
        write_whole(request.out, text)
        print(f"Wrote {len(cells):,} predictions to {request.out}")
    else:
        print(text, end="")


def refuse_out(request: Request) -> None:
    if request.out:
        raise InputError(
            "out= needs a table of cases. For a figure of one case, write plot=FILE.png."
        )


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)


def show(rows: Iterable[Sequence[str]]) -> None:
    """Columns of text, each as wide as its longest cell."""
    table = [list(row) for row in rows]
    widths = [
        max(len(row[n]) for row in table if len(row) > n + 1)
        for n in range(max(map(len, table)) - 1)
    ]
    for row in table:
        print("  ".join([*map(str.ljust, row[:-1], widths), *row[-1:]]).rstrip())
