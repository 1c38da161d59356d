"""`schedsim explain RUN_DIR JOB_ID`, or `ACCOUNT`, `job=JOB_ID` or `account=ACCOUNT`"""

from sim.analysis.explain import explain
from sim.model.errors import InputError
from sim.model.schema import TEXT, Key

KEYS = {
    "In place of JOB_ID, where a job and an account have the same name": {
        "job": Key(TEXT, "The job to explain."),
        "account": Key(TEXT, "The account to explain."),
    },
    "General": {"at": Key(TEXT, "Explain this moment alone: a date, or a time like 14d.")},
}


def main(args: list[str]) -> None:
    moments = [arg for arg in args[1:] if arg.startswith("at=") and len(args) > 2]
    at, args = moments[-1][3:] if moments else None, [arg for arg in args if arg not in moments]
    if len(args) != 2:
        raise InputError("explain takes two arguments: a run's folder, and a job's id or account.")
    folder, name = args
    if name.startswith("account="):
        print(explain(folder, account=name.removeprefix("account="), at=at))
    else:
        print(explain(folder, name.removeprefix("job="), at=at))
