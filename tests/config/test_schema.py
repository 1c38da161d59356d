"""The keys are declared once and parsed once, and the help and the docs follow them."""

import re

import pytest

import sim
from sim.cli.main import VERBS
from sim.config import presets
from sim.config.grid import make_cells
from sim.config.policy_choice import built_in, policy_keys
from sim.config.schema import Config, all_keys
from sim.model.generator_keys import LabKeys
from sim.model.schema import declared
from tests.support import EXAMPLE, ROOT

pytestmark = pytest.mark.filterwarnings("ignore::sim.ReplayWarning")
PRESETS = [(group, name) for group in presets.GROUPS for name in presets.names(group)]
KEYS = {name: key for name, key in all_keys().items() if not key.kind.groups and name != "policy"}
POLICY_KEYS = {
    f"policy.{name}": key
    for policy in presets.names("policy")
    for name, key in declared(built_in(policy)).items()
}


@pytest.mark.parametrize(("group", "name"), PRESETS)
def test_a_preset_is_valid_and_holds_only_what_it_changes(group, name):
    (cell,) = make_cells({group: [name]})
    changes = presets.preset(group, name)
    for key, value in changes.items():
        if key not in ("_target_", "rule", "file"):  # which choose the group's other keys
            assert value != (all_keys() | POLICY_KEYS)[f"{group}.{key}"].default, key
        assert presets.overlay(cell.written[group], changes) == cell.written[group]


@pytest.mark.slow
def test_a_sweep_parses_each_cell_once(monkeypatch):
    parsed, completed = [], Config.completed

    def counting(self, prefix, given):
        parsed.append(given["policy"]["window"])
        return completed(self, prefix, given)

    monkeypatch.setattr(Config, "completed", counting)
    grid = {"policy.window": ["1h", "2h"]}
    results = sim.sweep(EXAMPLE, grid, replicates=2, objective="wait_p90_s")
    assert (len(results), parsed) == (4, ["1h", "2h"])


TAKE_ANY_TEXT = ("text", "a name", "names", "a path", "paths", "true, false, a folder")


@pytest.mark.parametrize("name", [n for n in KEYS if KEYS[n].kind.wording not in TAKE_ANY_TEXT])
def test_a_value_of_the_wrong_type_is_an_input_error_that_names_its_key(name):
    trace = "lab" if name.removeprefix("trace.") in declared(LabKeys) else "file"
    with pytest.raises(sim.InputError, match=re.escape(name)):
        make_cells({"trace": [trace], name: [{"wrong": []}]})


@pytest.mark.parametrize("policy", presets.names("policy"))
def test_a_built_in_policy_declares_and_checks_each_of_its_keys(policy):
    declarations = declared(built_in(policy))
    assert list(declarations) == list(policy_keys(policy))[1:]
    for name in (name for name, key in declarations.items() if key.kind.wording != "a path"):
        (cell,) = make_cells({"policy": [policy], f"policy.{name}": [[["wrong"]]]})
        with pytest.raises(sim.InputError, match=f"policy.{name}"):
            cell.new_policy()


def test_a_prediction_suggests_a_hardware_key_without_its_group(schedsim):
    assert "Did you mean network?" in schedsim("collective", "networ=roce").err


def test_names_with_combining_accents_are_spelled_as_in_a_trace(write):
    text = "node_groups: [{nodes: 1, partitions: [Su\u0308d], type: Su\u0308d}]"
    overrides = {"cluster.file": [write("c.yaml", text)], "accounts.unknown": ["Su\u0308d"]}
    config = make_cells(overrides)[0].config
    (node,) = config.cluster.listing.cluster.listed
    assert {*node.partitions, node.gpu_type, config.accounts.unknown} == {"S\u00fcd"}


def listed_by(help_text):
    return dict(re.findall(r"(?m)^  ([\w.]+)=(\S+)", help_text))


@pytest.mark.parametrize("verb", VERBS)
def test_each_verb_has_its_own_help(schedsim, verb):
    status, out, _ = schedsim(verb, "--help")
    assert (status, re.findall(r"(?m)^  schedsim (\w+)", out)) == (0, [verb])
    assert listed_by(out)
    assert "[]" not in out.replace("=[]", "")  # every key says what it takes
    assert schedsim("help", verb).out == out


def test_the_help_has_the_verbs_keys_and_no_others(schedsim):
    run, sweep, check, step = (
        listed_by(schedsim(verb, "-h").out) for verb in ("run", "sweep", "check", "steptime")
    )
    assert sweep.keys() == (KEYS.keys() | POLICY_KEYS.keys()) - {"infer", "recorded_queue"}
    assert (run["assume.restart_cost"], run["trace.span"]) == ("2m", "8w")
    assert run.keys().isdisjoint(["objective", "replicates", "update"])
    assert (check["update"], "objective" in check) == ("false", False)
    assert ("params_b" in step, "cluster.gpu" in step, "seed" in step) == (True, True, False)


def test_the_help_gives_a_presets_values_and_not_its_policys_defaults(schedsim):
    text = " ".join(schedsim("run", "-h").out.split())
    assert "policy=fair_share_plus is fair_share with holding=0.25," in text
    assert text.count("policy.holding=") == 1


def test_every_key_is_in_the_reference():
    text = (ROOT / "docs/reference/keys.md").read_text(encoding="utf-8")
    of_policies = (f"policy.{key}" for name in presets.names("policy") for key in policy_keys(name))
    missing = {key for key in (*KEYS, *of_policies) if f"| `{key}` |" not in text}
    assert missing == {"policy._target_"}


def test_the_manual_names_only_real_keys():
    known = all_keys() | POLICY_KEYS
    groups = "|".join((*presets.GROUPS, "limits", "site"))
    text = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/**/*.md"))
    named = set(re.findall(rf"`((?:{groups})\.[\w.]*\w)[`=]", text))
    is_open = tuple(f"{name}." for name, key in known.items() if key.kind.is_open)
    unknown = {name for name in named - known.keys() if not name.startswith(is_open)}
    assert len(named) > 200
    files = {"accounts.parquet", "cluster.yaml", "site.yaml"}
    assert unknown == {*files, "policy._target_", "policy.oracle", "policy.splits_jobs"}
