"""`schedsim calibrate LOG ... [out=FILE.yaml] [key=value ...]`"""

from pathlib import Path

from sim.cli import cases
from sim.model.errors import InputError
from sim.model.units import counted
from sim.network import calibration
from sim.network.fitting import LARGE_BYTES
from sim.store.staging import write_whole

_DEFAULT_OUT = Path("cluster.yaml")


def main(args: list[str]) -> None:
    request = cases.read_request(args, calibration.KEYS)
    if not request.paths or request.plot:
        raise InputError("calibrate takes one or more logs of nccl-tests, and draws no plot.")
    if request.out is None and _DEFAULT_OUT.exists():
        raise InputError(f"{_DEFAULT_OUT} exists. Say where to write with out=FILE.yaml.")
    found = calibration.calibrate(request.paths, request.case, request.cluster, request.stated)
    out = request.out or _DEFAULT_OUT
    write_whole(out, found.as_yaml())

    shapes = (f"{one.collective} on {one.nodes} × {one.gpus_per_node}" for one in found.curves)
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
