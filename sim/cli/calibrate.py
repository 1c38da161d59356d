"""`schedsim calibrate LOG ... [out=FILE.yaml] [key=value ...]`"""

from pathlib import Path

from sim.cli import cases
from sim.config.clusters import ClusterKeys
from sim.io.files import write_whole
from sim.model.errors import InputError
from sim.model.schema import OUTPUT, Key, declared, defaults
from sim.model.units import counted
from sim.network import calibration
from sim.network.fitting import LARGE_BYTES

_DEFAULT_OUT = Path("cluster.yaml")
KEYS = {
    "What the logs may leave open": declared(calibration.CalibrationKeys),
    "Output": {"out": Key(OUTPUT, "The cluster file to write.", str(_DEFAULT_OUT))},
    **cases.CLUSTER_SECTION,
}


def main(args: list[str]) -> None:
    query = cases.read_query(args, declared(calibration.CalibrationKeys))
    if not query.paths or query.plot:
        raise InputError("calibrate takes one or more logs of nccl-tests, and draws no plot.")
    if query.out is None and _DEFAULT_OUT.exists():
        raise InputError(f"{_DEFAULT_OUT} exists. Say where to write with out=FILE.yaml.")
    given, usual = calibration.CalibrationKeys.parse("", query.case), defaults(ClusterKeys)
    changed = {k: v for k, v in query.cluster.items() if v != usual[k] and k != "file"}
    found = calibration.calibrate(query.paths, given, changed, query.stated)
    out = query.out or _DEFAULT_OUT
    write_whole(out, found.as_yaml())

    shapes = (f"{c.collective} on {c.nodes} × {c.gpus_per_node}" for c in found.curves)
    rows = counted(sum(len(curve.sizes) for curve in found.curves), "row")
    print(f"Read {rows}: {', '.join(dict.fromkeys(shapes))}.\nA node has {found.hardware}.\n")
    cases.show((name, f"{value:g}") for name, value in found.hardware.measured.items())
    print()
    lines = [("Error of time, median / p90", "All sizes", "64 MiB and more")]
    for name, errors in found.checks.items():
        both = (errors.median_and_p90(least) for least in (0, LARGE_BYTES))
        every, large = ("{:.1%} / {:.1%}".format(*pair) if pair else "no rows" for pair in both)
        lines.append((name, every, large))
    cases.show(lines)
    cases.warn(found.warnings)
    print(f"\nCluster file: {out}")
