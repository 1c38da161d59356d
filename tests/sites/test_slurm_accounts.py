import contextlib
import re
from dataclasses import replace
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sim import InputError
from sim.sites.accounts_file import AccountsFile
from tests.support import OTHER_POLICIES, job, many, outside_data, replay, starts

DUMP = """\
# Cluster - 'example':MaxJobs=4
Cluster - 'lab':Fairshare=1:QOS='normal'
Parent - 'root'
User - 'root':DefaultAccount='root':Fairshare=1
Account - 'lang':Description='it's a: team':Fairshare=30:GrpTRES=cpu=9,gres/gpu:a100=2,gres/gpu=12
Account - 'robo':MaxWallDurationPerJob=1-00:00:00:Fairshare=10
Parent - 'lang'
User - 'ada':DefaultAccount='robo':Fairshare=2
User - 'zoë':DefaultAccount='lang':Fairshare=2147483647
Account - 'open':Fairshare=parent
Parent - 'open'
User - 'bo':Fairshare=6
Parent - 'robo'
User - 'ada':DefaultAccount='robo':Fairshare=0
"""
SSHARE = """\
Account|User|RawShares|RawUsage|FairShare|TRESRunMins
root|||960||billing=0,gres/gpu=0
 root|root|1|0|1.0|
 lang||3|800||
  lang|ada|1|800|0.33|
 robo||1|160||
  robo|ada|1|160|0.67|
"""


@pytest.fixture
def read(write):
    return lambda content: AccountsFile(write("tree", content), None)


def outline(file):
    """Everything but the usage, in a fixed order."""
    everyone = (entry for account in file.accounts for entry in (account, *account.users))
    return sorted(
        (replace(entry, usage_gpu_s=0, raw_usage=0, users=()) for entry in everyone), key=repr
    )


@pytest.mark.parametrize("snapshot", ["03_ties", "06_zero_shares", "07_reshare"])
def test_every_listing_of_one_tree_agrees(snapshot):
    folder = outside_data(f"slurm/fairtree/{snapshot}")
    names = ("sacctmgr_dump.cfg", "show_assoc_parents.psv", "sshare_fixed_width.txt", "sshare.psv")
    files = [AccountsFile(folder / name, None) for name in names]
    assert all(outline(file) == outline(files[0]) for file in files)
    assert list(files[2].accounts) == list(files[3].accounts)
    with pytest.raises(InputError, match=r"line 4: nothing says which .* Run `sacctmgr dump"):
        AccountsFile(folder / "show_assoc.psv", None)


def test_a_dump_gives_shares_parents_and_limits(read):
    file = read(DUMP)
    lang = file.accounts["lang"]
    assert [(entry.name, entry.weight, entry.uses_parent) for entry in lang.users] == [
        ("ada", 2, False),
        ("zoë", 0, True),
    ]
    assert (lang.max_gpus, file.accounts["robo"].weight) == (12, 10)
    shares = file.accounts.shares()
    assert shares["lang/open"] / shares["lang"] == Fraction(6, 8)
    written = {
        cap.written.partition("=")[0] for caps in file.limits.every() for cap in caps.values()
    }
    assert {"GrpTRES", "MaxWall"} <= written
    assert (file.assumptions, file.limits.unmodelled) == ([], {})


@pytest.mark.parametrize(
    ("running", "usage", "words"),
    [("billing=0,gres/gpu=0", 800, "bill 1. If"), ("billing=640,gres/gpu=40", 50, "bill 16, as")],
)
def test_usage_is_converted_from_billing_units(read, running, usage, words):
    file = read(SSHARE.replace("billing=0,gres/gpu=0", running))
    assert file.accounts["lang"].usage_gpu_s == file.accounts["lang"].users[0].usage_gpu_s == usage
    assert words in file.assumptions[0]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.replace("\n", "|\n\n"),
        lambda text: "Shares in May\n" + text.replace("|", ";").replace("RawShares", "raw shares"),
        lambda text: text.replace("|", "\t"),
    ],
)
@pytest.mark.filterwarnings("ignore:.* is not UTF-8")
def test_a_table_saved_another_way_is_the_same(read, save):
    assert list(read(save(SSHARE)).accounts) == list(read(SSHARE).accounts)


def test_a_user_with_an_association_for_each_partition_is_one_user(read):
    file = read(DUMP + "User - 'ada':Partition='big':Fairshare=5:GrpJobs=1\n")
    assert [(entry.weight, entry.max_jobs) for entry in file.accounts["robo"].users] == [(5, None)]
    assert "1 association for" in file.assumptions[0]
    in_big, elsewhere = (next(file.limits.chain("robo", "ada", name))[1] for name in ("big", "x"))
    assert (in_big["GrpTRES", "jobs"].most, elsewhere) == (1, {})


@pytest.mark.parametrize("policy", OTHER_POLICIES)
def test_results_stay_by_account_under_every_policy(write, policy):
    jobs = [
        job("a", 0, 60, 4, "lang", user="ada"),
        job("b", 0, 60, 4, "open", user="bo"),
        job("default", 0, 60, 4, user="ada"),
        job("only", 0, 60, 4, user="bo"),
        job("unlisted", 0, 60, 4, "lang", user="open"),
    ]
    run = replay(jobs, policy, 4, accounts=write("tree", DUMP))
    assert list(run.jobs.account) == ["lang", "lang/open", "robo", "lang/open", "lang"]
    assert (run.jobs.state == "finished").all()
    assert run.accounts.set_index("account").share[["lang", "root"]].tolist() == [0.75, 0]


def test_jobs_in_slurms_root_account_give_it_a_share(write):
    run = replay([job("a", 0, 60, 1, "root", user="root")], accounts=write("tree", DUMP))
    assert run.accounts.set_index("account").share["root"] == 1 / 41


def test_each_user_inherits_max_jobs(write):
    tree = write("tree", DUMP.replace("Fairshare=30", "Fairshare=30:MaxJobs=1"))
    jobs = [*many("a", 2, 0, 60, 1, "lang", user="ada"), job("b", 0, 60, 1, "open", user="bo")]
    assert starts(replay(jobs, accounts=tree)) == {"a0": 0, "a1": 60, "b": 0}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (DUMP + "Parent - 'x'\nUser - 'y'", ", line 16: y is under 'x', which the file does not"),
        (DUMP + "Account - 'lang'", ", line 15: account lang appears twice"),
        (DUMP + "Parent - 'x'\nAccount - 'x'", ", line 16: x is in a loop"),
        (DUMP + "User - 'y':Fairshare=many", ", line 15: Fairshare=many is not a number"),
        (DUMP + "User - 'y':Comment='open", ", line 15: expected :Option=value"),
        (DUMP + "Group - 'y'", ", line 15: expected Cluster, Parent"),
        (re.sub("=[13]0", "=0", DUMP), ": every top account has 0 shares"),
        ("Cluster - 'lab'", " lists no accounts"),
        (SSHARE + SSHARE, ", line 9: account root appears twice"),
        (SSHARE.replace("\n ", "\n"), ", line 4: nothing says which account lang is under"),
        (SSHARE.replace("ada", "adalovela+"), ", line 5: the name adalovela+ is cut short"),
        (SSHARE[:-12], ", line 7: 3 fields, but the header has 6. Run `sshare -a -l -P`"),
        (SSHARE.partition("\n")[2], " has no header"),
        (SSHARE.replace("RawShares", "NormShares"), " has FairShare, a rank, but not RawShares"),
    ],
)
def test_bad_listings_name_the_cause(read, content, message):
    with pytest.raises(InputError, match=re.escape(f"tree{message}")):
        read(content)


@given(
    st.sampled_from([DUMP, SSHARE]),
    st.floats(0, 1),
    st.integers(0, 20),
    st.text("|:'\"=-+/ \n0e", max_size=4),
)
def test_a_mangled_listing_is_read_or_refused(read, text, where, cut, extra):
    at = int(where * len(text))
    with contextlib.suppress(InputError):
        shares = read(text[:at] + extra + text[at + cut :]).accounts.shares()
        assert all(0 <= share <= 1 for share in shares.values())
