import re
from fractions import Fraction

import pytest

from sim import InputError
from sim.sites.accounts_file import AccountsFile
from tests.support import EXAMPLE_ACCOUNTS


@pytest.fixture
def read(write):
    return lambda content: AccountsFile(write("tree.yaml", content), None)


def test_a_share_is_a_weight_among_siblings_times_the_parents_share():
    accounts = AccountsFile(EXAMPLE_ACCOUNTS, None).accounts
    assert {path: float(share) for path, share in accounts.shares().items()} == {
        "": 1,
        "language": 0.75,
        "robotics": 0.25,
        "language/pretraining": 0.5,
        "language/evaluation": 0.25,
    }
    assert accounts["robotics"].quota == 8


@pytest.mark.filterwarnings("ignore:.* is not UTF-8")
def test_names_stay_text_and_weights_stay_exact(read):
    accounts = read("007: 0.1\nno: 0.3\n2024-01-01: 1e-1".encode("utf-16")).accounts
    assert {account.path: account.weight for account in accounts} == {
        "007": Fraction(1, 10),
        "no": Fraction(3, 10),
        "2024-01-01": Fraction(1, 10),
    }


def test_anchors_merge_and_a_missing_weight_is_noted(read):
    file = read("a: &base {weight: 2, quota: 8}\nb: {<<: *base, quota: 16}\nc:")
    assert (file.accounts["b"].weight, file.accounts["b"].quota) == (2, 16)
    assert file.without_weight == ["c"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("# nothing", " is empty"),
        ("{}", ", line 1: there are no accounts"),
        ("- a\n- b", ", line 1: the file must be a mapping"),
        ("a: 1\nb: 1\na: 2", ", line 3: a appears twice"),
        ("a:\n  wieght: 1", ", line 2: unknown key wieght in a. Did you mean weight?"),
        ("a: 1\nb: -1", ", line 2: weight=-1 is out of range"),
        ("a: heavy", ", line 1: weight=heavy is not a number"),
        ("a: {quota: 1.5}", ", line 1: quota=1.5 is not a whole number"),
        ("a: {max_protection: 8}", ", line 1: max_protection=8 has no unit"),
        ("a: {children: {x: 0, y: 0}}", ", line 1: every weight under a is 0"),
        ("a: {weight_changes: {3d: 0}}", ", line 1: every weight at the top level is 0"),
        (
            "a: {weight_changes: {2024-01-01: 2}}",
            ", line 1: 2024-01-01 is a date, but the trace has none",
        ),
        ("a: {weight_changes: {soon: 2}}", ", line 1: soon is neither a date"),
        ("a/b: 1", ", line 1: 'a/b' is not a valid name"),
        ("a:\n\tweight: 1", ", line 2: not valid YAML"),
        ("a: 1\n---\nb: 1", ", line 3: a second YAML document"),
        ("a: &loop {children: {b: *loop}}", ", line 1: the tree is more than 32 levels deep"),
    ],
)
def test_bad_input_names_the_line(read, content, message):
    with pytest.raises(InputError, match=re.escape(f"tree.yaml{message}")):
        read(content)


def test_a_no_break_space_is_pointed_out(write):
    with pytest.raises(InputError, match="Line 2 has a no-break space"):
        AccountsFile(write("tree.yaml", "a:\n  weight:\u00a02\n  quota: 8"), None)
