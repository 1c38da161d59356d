"""`schedsim inspect TRACE [key=value ...] [out=FILE.csv]`"""

from collections.abc import Iterator
from dataclasses import replace

from sim.cli.arguments import replay_overrides
from sim.cli.options import split_options
from sim.config.cell import Cell
from sim.config.trace import FileKeys
from sim.experiments.replaying import replay_cell
from sim.io.inputs import refuse_inputs
from sim.model.errors import InputError
from sim.model.schema import OUTPUT, Key
from sim.model.text import printable
from sim.model.units import counted
from sim.model.workload import Workload
from sim.policies.base import overrides
from sim.report import inspection
from sim.scenario.build import build
from sim.scenario.sharing import with_cpu_jobs
from sim.scenario.site import read_site
from sim.scenario.workloads import load_workload
from sim.traces.reader import survey, why_empty
from sim.traces.writing import form_of, write_trace

KEYS = {"Output": {"out": Key(OUTPUT, "Write the jobs here, in native columns.")}}


def main(args: list[str]) -> None:
    options, args = split_options(args)
    cells = options.cells(replay_overrides(args))
    if len(cells) > 1:
        varied = " and ".join(list(cells[0].varied)[1:]) or "policy"
        raise InputError(f"inspect takes one value for {varied}.")
    for line in _lines(cells[0]) if cells else ():
        print(printable(line))


def _lines(cell: Cell) -> Iterator[str]:
    """Yield each line once it is known: what was read is worth seeing even if a key is wrong."""
    trace, out = cell.config.trace, cell.config.out
    files = trace.file if isinstance(trace, FileKeys) else ()
    cell.new_policy()  # a bad key should not wait for a long trace to be read
    if out:
        form_of(out)
        refuse_inputs([out])
    if isinstance(trace, FileKeys) and files:
        read = survey(files, trace)
    else:
        read = load_workload(trace, cell.config.seed)
    workload = with_cpu_jobs(read, cell.config.cluster, read_site(cell.config, None))
    yield from inspection.counts_of(workload)
    if read.jobs.empty:
        yield from ("", f"It {why_empty(read)}")
    else:
        yield from inspection.contents_of(workload, workload.source.timezone)
        yield from _replay(cell, read)
    if out:
        write_trace(workload, out)
        yield from ("", f"Wrote {counted(len(workload.jobs), 'job')} to {out}.")
        if workload.source.flat and (gpus := workload.source.gpus):
            yield f"Replay it with cluster.nodes=1 cluster.gpus_per_node={gpus}."


def _replay(cell: Cell, workload: Workload) -> Iterator[str]:
    scenario, policy = build(workload, cell.config, cell.memory_s(), None), cell.new_policy()
    notes = [*scenario.source.assumed, *scenario.notes.assumptions]
    if overrides(policy, "assumptions"):  # a policy knows its own once a replay has begun
        begun = replace(cell, config=cell.config.replace(until_s=1, warmup_s=0))
        stated = replay_cell(begun, workload).run.info["assumptions"]
        notes += [note for note in stated if note["key"] == "policy"]
    used = [note for note in notes if policy.uses_time_limits or note["key"] != "assume.time_limit"]
    return inspection.replay_of(scenario, cell, used)
