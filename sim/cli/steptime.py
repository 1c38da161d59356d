"""`schedsim steptime [TABLE.csv out=FILE.csv] [key=value ...]`"""

from dataclasses import asdict

from sim.cli import cases
from sim.model.errors import InputError
from sim.model.schema import declared
from sim.model.units import counted, human_micros
from sim.network import predictions
from sim.network.training import memory_problem

_PARTS = {
    "compute_s": "compute",
    "bubble_s": "pipeline bubble",
    "tensor_s": "tensor-parallel traffic",
    "context_s": "context-parallel traffic",
    "expert_s": "expert-parallel traffic",
    "pipeline_s": "traffic between stages",
    "data_s": "gradients and sharded weights",
    "contention_s": "compute lost to hidden traffic",
}

KEYS = {
    "The model and its layout": declared(predictions.StepKeys),
    **cases.OUTPUT_SECTION,
    **cases.CLUSTER_SECTION,
}


def main(args: list[str]) -> None:
    query = cases.read_query(args, predictions.STEP_KEYS)
    if query.paths:
        cases.answer_table(query, predictions.STEP_KEYS, predictions.step_s, "predicted_s")
        return
    cases.refuse_out(query)
    case = predictions.StepCase.of(query.case, query.cluster)
    layout, hardware = case.training, case.hardware
    if problem := memory_problem(layout, hardware):
        raise InputError(f"The model does not fit in memory. {problem}")
    cases.warn(case.warnings())
    step, what = case.step(), f"{layout.params_b:g}B parameters"
    print(f"{what} on {counted(layout.gpus, 'GPU')}. A node has {hardware}.")
    for title, was_given in (("Given", True), ("Chosen", False)):
        listed = (f"{k}={v}" for k, v in asdict(layout).items() if (k in case.given) == was_given)
        print(f"{title}: {' '.join(listed)}")
    tokens_per_gpu_s = layout.global_batch * layout.seq_len / layout.gpus / step.time_s
    parts = ((label, getattr(step, name)) for name, label in _PARTS.items())
    print()
    cases.show(
        [
            ("Step time", human_micros(step.time_s * 1e6)),
            *(
                (f"  {label}", human_micros(s * 1e6), f"{s / step.time_s:.1%}")
                for label, s in parts
                if s
            ),
            ("Tokens per GPU and second", f"{tokens_per_gpu_s:,.0f}"),
            ("Gradients go by", step.algorithm or "no collective"),
            ("Model state per GPU", f"{layout.state_gb:,.1f} of {hardware.spec['memory_gb']:g} GB"),
        ]
    )
    if query.plot:
        from sim.report.figures import curves  # matplotlib is slow to import

        curves.scaling(case.scaling(), layout.gpus, f"{what}: {hardware}", query.plot)
        print(f"\nPlot: {query.plot}")
