"""Stands in for Slurm's commands, by answering from recorded files: `fake_slurm.py sacct ...`.

FAKE_SLURM names the folder. Its `faults.json` gives `[words, status, error]` for each call that is
to fail: one whose command line has those words. Every call is added to `calls.jsonl`.
"""

import calendar
import json
import os
import sys
import time

FOLDER = os.environ["FAKE_SLURM"]
FILES = {"squeue": "squeue.txt", "sshare": "sshare.txt", "sacct": "jobs.txt"}
FILES |= {"nodes": "nodes.txt", "partitions": "partitions.txt", "config": "config.txt"}
FILES |= {"assoc": "assoc.txt", "qos": "qos.txt", "event": "events.txt", "dump": "tree.cfg"}
FILES |= {"reservation": "reservations.txt"}


def opened(path, mode="r"):
    return open(os.path.join(FOLDER, path), mode, encoding="utf-8")  # noqa: PTH118, PTH123


def seconds(date):
    return float("inf") if date == "now" else calendar.timegm(time.strptime(date, "%Y-%m-%dT%X"))


def sacct(rows, options):
    """Keep the jobs that overlap the period, and the fields that are asked for."""
    start, end = seconds(options["--starttime"]), seconds(options["--endtime"])
    jobs = [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]
    jobs = [job for job in jobs if int(job["Submit"]) <= end]
    jobs = [job for job in jobs if job["End"] == "Unknown" or int(job["End"]) >= start]
    fields = options["--format"].split(",")
    return [fields, *([job[name] for name in fields] for job in jobs)]


def main(args):
    with opened("calls.jsonl", "a") as log:
        env = {k: v for k, v in os.environ.items() if k.startswith(("SLURM_", "SQUEUE_", "TZ"))}
        print(json.dumps({"args": args, "env": env}), file=log)
    with opened("faults.json") as faults:
        for words, status, error in json.load(faults):
            if words in " ".join(args):
                print(error, file=sys.stderr)
                return status
    options = dict(arg.split("=", 1) for arg in args if "=" in arg)
    name = next(FILES[arg] for arg in args if arg in FILES)
    with opened("database.txt" if (args[0], name) == ("sacctmgr", "config.txt") else name) as file:
        text = file.read()
    if args[0] in ("sacct", "squeue") and "\x1f" not in text:  # else it is as Slurm printed it
        rows = [line.split("|") for line in text.splitlines()]
        rows = sacct(rows, options) if args[0] == "sacct" else rows
        text = "".join("\x1f".join([*row, "\n"]) for row in rows)
    if "dump" in args:
        with opened(options["file"], "w") as file:
            file.write(text)
    else:
        sys.stdout.buffer.write(text.encode())
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
