import pytest

from sim.cli.configure import cells_for
from sim.config import presets
from sim.policies import loading

PRESETS = [(group, name) for group in presets.GROUPS for name in presets.names(group)]


@pytest.mark.parametrize(("group", "name"), PRESETS)
def test_hydra_and_python_read_a_preset_alike_and_it_is_valid(group, name):
    (cell,) = cells_for({group: [name]})
    assert cell.config[group] == presets.preset(group, name)
    cell.settings()


@pytest.mark.parametrize("name", presets.names("policy"))
def test_a_policys_yaml_lists_its_constructors_defaults(name):
    values = presets.preset("policy", name)
    assert loading.default_keys(loading.locate(values.pop("_target_"))) == values
