"""`schedsim collective [TABLE.csv out=FILE.csv] [key=value ...]`"""

from sim.cli import cases
from sim.model.errors import InputError
from sim.model.schema import declared
from sim.model.units import counted, human_bytes, human_micros
from sim.network import predictions
from sim.network.algorithms import ring_copies

KEYS = {
    "The collective": declared(predictions.CollectiveKeys),
    **cases.OUTPUT_SECTION,
    **cases.CLUSTER_SECTION,
}


def main(args: list[str]) -> None:
    query = cases.read_query(args, predictions.COLLECTIVE_KEYS)
    if query.paths:
        cases.answer_table(
            query, predictions.COLLECTIVE_KEYS, predictions.collective_us, "predicted_us"
        )
        return
    cases.refuse_out(query)
    case = predictions.CollectiveCase.of(query.case, query.cluster)
    if any(node >= len(case.spread.seats) for node in case.hardware.degraded_links):
        cases.warn(["A degraded link is on a node outside this group, which starts at node 0."])
    size, ranks = case.size, case.spread.ranks
    cost = case.by(case.algorithm, case.protocol).cost(size)
    where = f"on {counted(ranks, 'GPU')} in {counted(len(case.spread.seats), 'node')}"
    if query.plot and ranks == 1:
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
    costs = sorted((way.cost(size) for way in algorithms.values()), key=lambda row: row.time_us)
    rows = (
        (
            str(row.algorithm),
            str(row.protocol),
            human_micros(row.time_us),
            f"{row.busbw_gbytes_per_s:,.1f}",
            str(row.limiting_link),
        )
        for row in costs
    )
    cases.show([("Algorithm", "Protocol", "Time", "Bus GB/s", "Limiting link"), *rows])
    if "sharp" in algorithms and not case.hardware.sharp:
        print("sharp is chosen automatically only with cluster.sharp=true.")
    if query.plot:
        from sim.report.figures import curves  # matplotlib is slow to import

        curves.by_size(algorithms, size, f"{case.name} {where}: {case.hardware}", query.plot)
        print(f"\nPlot: {query.plot}")
