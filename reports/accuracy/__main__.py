"""Fits the network model's constants, and measures its errors on clusters that the fit left out.

Usage: python -m reports.accuracy DATA    (or `make accuracy`)

DATA holds collectives.csv, b200_busbw.csv and step_times.csv. This rewrites
sim/network/fitted.yaml, sim/network/bands.yaml and the tables in docs/reference/validation.md.
"""

import sys
from pathlib import Path

import yaml

from reports import pages
from reports.accuracy import constants, data, errors, tables
from sim.network import bands, catalog

NOTE = "# Written by `make accuracy`. {}\n"


def main(folder):
    curves, steps = data.read_curves(folder), data.read_steps(folder)
    start = catalog.unfitted()
    link_fits = constants.fit_folds(constants.COLLECTIVES, curves, start)
    links = {out: catalog.with_values(start, fit) for out, fit in link_fits.items()}
    step_fits = constants.fit_folds(constants.STEPS, steps, links[None])
    whole = {out: catalog.with_values(links[None], fit) for out, fit in step_fits.items()}

    found = errors.measure(curves, data.read_peaks(), steps, links, whole)
    note = NOTE.format("These replace the starting values in hardware.yaml.")
    catalog.FITTED_FILE.write_text(note + yaml.safe_dump(link_fits[None] | step_fits[None]))
    note = NOTE.format("The error on sources left out of the fit, by class; see bands.py.")
    measured = yaml.safe_dump(errors.bands_of(found.for_bands), default_flow_style=None, width=200)
    bands.BANDS_FILE.write_text(note + measured)
    pages.fill(tables.PAGE, tables.all_of(found))
    print(tables.summary(found))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
