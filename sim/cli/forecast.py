"""`schedsim forecast DIR [at=TIME] [job.gpus=N ...] [key=value ...]`"""

import re

from sim.cli import terminal
from sim.cli.arguments import one_value_each
from sim.cli.options import split_options
from sim.cli.study import folder_for
from sim.forecasting import forecast, output
from sim.forecasting.keys import ForecastKeys, is_own
from sim.model.errors import InputError
from sim.model.schema import every_key
from sim.store.staging import staged

KEYS = {"Forecast": {name: key for name, key in every_key(ForecastKeys) if not key.kind.groups}}
_WIDTH = 120


def main(args: list[str]) -> None:
    options, args = split_options(args)
    pairs = {
        arg: found for arg in args if (found := re.fullmatch(r"(?s)\+{0,2}([\w.]+)=(.*)", arg))
    }
    own = {arg: found for arg, found in pairs.items() if is_own(found[1])}
    for arg in (arg for arg, found in own.items() if not found[2]):
        raise InputError(f"{arg} has no value.")
    keys = ForecastKeys.of({f[1]: None if f[2] == "null" else f[2] for f in own.values()})
    rest = [arg for arg in args if arg not in own]
    overrides = one_value_each("forecast", rest, "Run it once for each.")
    if not (overrides.keys() & {"trace.file", "trace", "scenario"} or options.show_keys):
        raise InputError("forecast needs a site's folder, or a trace.")
    for cell in options.cells(forecast.with_defaults(overrides)):
        out = folder_for("forecast", cell.config.out)
        with staged(out, output.LAYOUT) as stage, terminal.progress_bar() as progress:
            made = forecast.forecast(cell, keys, progress=progress)
            output.write(made, stage, csv=cell.config.csv)
        terminal.tell("warning: ", made.notes.warnings)
        terminal.show(*output.summary(made, in_full=cell.config.tables), width=_WIDTH)
        print(f"Results: {out / output.TABLE_FILE}")
