"""What a release offered still holds: its names, keys, schedules and stored folders."""

from pathlib import Path

import pytest
import yaml

import sim
from sim.analysis import metrics
from tests.released import schedules, stored, surface

pytestmark = pytest.mark.filterwarnings("ignore::sim.ReplayWarning")

HERE = Path(__file__).parent
SURFACE, DIGESTS = (
    yaml.safe_load((HERE / name).read_text(encoding="utf-8"))
    for name in ("surface.yaml", "digests.yaml")
)


def positional(arguments):
    stars = [at for at, text in enumerate(arguments) if text.startswith("*")]
    return arguments[: min(stars, default=None)]


def test_every_name_takes_the_arguments_that_it_took():
    names = surface.names()
    for name, released in SURFACE["names"].items():
        assert set(released) <= set(names[name]), name
        assert positional(names[name])[: len(positional(released))] == positional(released), name
        added = set(names[name]) - set(released)
        assert all("=" in text or text.startswith("*") for text in added), name


def test_every_command_is_still_there():
    assert set(SURFACE["commands"]) <= set(surface.commands())


def test_every_key_and_preset_has_the_value_that_it_had():
    keys = surface.keys()
    for choice, released in SURFACE["keys"].items():
        assert {key: keys[choice].get(key, "absent") for key in released} == released, choice
        assert keys[choice].keys() & SURFACE["keys"]["default"].keys() <= released.keys(), choice


def test_every_column_and_metric_is_still_there_with_its_type():
    outputs = surface.outputs()
    for table, released in SURFACE["outputs"].items():
        assert set(released) <= set(outputs[table]), table


@pytest.mark.parametrize("case", schedules.CASES)
def test_the_tables_are_unchanged(case):
    assert schedules.digests(schedules.replay(case), SURFACE["outputs"]) == DIGESTS[case]


@pytest.mark.slow
@pytest.mark.parametrize("policy", schedules.VENUS_POLICIES)
def test_the_tables_of_a_real_month_are_unchanged(policy):
    run = schedules.replay_venus(policy)
    assert schedules.digests(run, SURFACE["outputs"]) == DIGESTS[f"{policy}, Venus"]


@pytest.mark.parametrize("folder", stored.FOLDERS, ids=lambda folder: folder.name)
def test_a_stored_folder_opens_whole_with_the_same_report_and_explanations(tmp_path, folder):
    released = (HERE / "texts" / f"{folder.name}.txt").read_text(encoding="utf-8")
    assert stored.texts(folder, tmp_path).splitlines() == released.splitlines()
    for marker in folder.rglob("run.json"):
        run = sim.load_run(marker.parent)
        again = metrics.compute(run)
        assert {name: again[name] for name in run.metrics} == pytest.approx(
            run.metrics, nan_ok=True
        )
