"""`schedsim collective [TABLE.csv out=FILE.csv] [key=value ...]`"""

from sim.cli import cases
from sim.model.errors import InputError
from sim.model.units import counted, human_bytes, human_micros
from sim.network import predictions
from sim.network.algorithms import ring_copies


def main(args: list[str]) -> None:
    request = cases.read_request(args, predictions.COLLECTIVE_KEYS)
    if request.paths:
        cases.answer_table(
            request, predictions.COLLECTIVE_KEYS, predictions.collective_us, "predicted_us"
        )
        return
    cases.refuse_out(request)
    case = predictions.CollectiveCase.of(request.case, request.cluster)
    if any(int(node) >= len(case.spread.seats) for node in request.cluster["degraded_links"]):
        cases.warn(["A degraded link is on a node outside this group, which starts at node 0."])
    size, ranks = predictions.size_in_bytes(request.case.get("bytes", "1GiB")), case.spread.ranks
    cost = case.by(case.algorithm, case.protocol).cost(size)
    where = f"on {counted(ranks, 'GPU')} in {counted(len(case.spread.seats), 'node')}"
    if request.plot and ranks == 1:
        raise InputError("One GPU sends nothing, so there is nothing to plot.")
    print(f"{case.name} of {human_bytes(size)} {where}. A node has {case.hardware}.\n")
    if ranks == 1:
        print("Time  0 µs: one GPU sends nothing.")
        return
    cases.show(
        [
            ("Time", human_micros(cost.time_us)),
            ("  latency", human_micros(cost.latency_us)),
            ("  filling the pipeline", human_micros(cost.pipeline_us)),
            ("  bandwidth", human_micros(cost.bandwidth_us)),
            ("Algorithm", f"{cost.algorithm}, protocol {cost.protocol}"),
            ("Limiting link", str(cost.limiting_link)),
            ("Bus bandwidth", f"{cost.busbw_gbytes_per_s:,.1f} GB/s"),
            ("A ring sends", f"{human_bytes(size * ring_copies(case.name, ranks))} from each GPU"),
        ]
    )
    algorithms = case.by_each_algorithm()
    print()
    costs = sorted((one.cost(size) for one in algorithms.values()), key=lambda one: one.time_us)
    rows = (
        (
            str(one.algorithm),
            str(one.protocol),
            human_micros(one.time_us),
            f"{one.busbw_gbytes_per_s:,.1f}",
            str(one.limiting_link),
        )
        for one in costs
    )
    cases.show([("Algorithm", "Protocol", "Time", "Bus GB/s", "Limiting link"), *rows])
    if "sharp" in algorithms and not case.hardware.sharp:
        print("sharp is chosen automatically only with cluster.sharp=true.")
    if request.plot:
        from sim.report.figures import curves  # matplotlib is slow to import

        curves.by_size(algorithms, size, f"{case.name} {where}: {case.hardware}", request.plot)
        print(f"\nPlot: {request.plot}")
