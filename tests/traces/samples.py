"""Small invented traces in each format."""

import json

SACCT_HEADER = (
    "JobID|JobName|User|Account|Partition|QOS|Submit|Eligible|Start|End|Elapsed|Timelimit|State|"
    "ReqTRES|AllocTRES"
)


def attempt(job, submit, start, end, state="COMPLETED", gpus=2, **more):
    """A row of sacct's. Times are `HH:MM` on 2 March 2026, or whole timestamps."""

    def stamp(time):
        return "Unknown" if time is None else time if "T" in time else f"2026-03-02T{time}:00"

    asked = f"billing=1,cpu=8,gres/gpu={gpus},mem=1G,node=1"
    cells = dict.fromkeys(SACCT_HEADER.split("|"), "") | {
        "JobID": job,
        "JobName": "train",
        "User": "zoé",
        "Account": "007",
        "Partition": "gpu",
        "QOS": "normal",
        "Submit": stamp(submit),
        "Eligible": stamp(submit),
        "Start": stamp(start),
        "End": stamp(end),
        "Timelimit": "1-00:00:00",
        "State": state,
        "ReqTRES": asked,
        "AllocTRES": asked if start else "",
    }
    return "|".join(map(str, (cells | more).values()))


def export(*rows):
    return "\n".join([SACCT_HEADER, *rows, ""])


SACCT = export(
    attempt(1, "09:00", "09:01", "09:11", "REQUEUED", Elapsed="00:10:00"),
    attempt("2_0", "09:05", "09:05", "10:05", gpus=8, Elapsed="01:00:00", User="bo", QOS="high"),
    attempt(1, "09:11", "09:20", "09:50", Elapsed="00:30:00"),
    attempt(3, "09:30", None, None, "PENDING", Elapsed="00:00:00"),
)


def _json_job(job, start, end):
    tres = [{"type": "gres", "name": "gpu", "count": 4}, {"type": "node", "name": "", "count": 1}]
    limit = {"set": True, "infinite": False, "number": 60}
    time = {"submission": 1772442000 + job, "start": start, "end": end, "elapsed": end - start}
    return {
        "job_id": job,
        "user": "zoé",
        "account": "007",
        "state": {"current": ["COMPLETED"]},
        "time": time | {"limit": limit},
        "tres": {"allocated": tres, "requested": tres},
    }


SACCT_JSON = json.dumps(
    {"jobs": [_json_job(1, 1772442010, 1772442070), _json_job(2, 1772442070, 1772443070)]}, indent=1
)
SWF = """\
; UnixStartTime: 843480031
; MaxProcs: 64
1  10  5  100  6 -1 -1  4 3600 -1 1  7  2 -1  1  3 -1 -1
2  70 -1 4000  8 -1 -1 -1 3600 -1 0 -1 -1 -1 -1 -1 -1 -1 99
3  80 20    0 -1 -1 -1  8   -1 -1 5  7  2 -1  1  3 -1 -1
4  90  0   -1  2 -1 -1  2   -1 -1 0  7  2 -1  1  3 -1 -1
"""
HELIOS = """\
job_id,user,vc,gpu_num,cpu_num,node_num,state,submit_time,start_time,end_time,duration,queue
9,zoé,vcA,16,4,2,FAILED,2020-09-13 00:00:05,2020-09-13 00:00:15,2020-09-13 01:00:15,3600,10
7,u2,vcB,1,4,1,COMPLETED,2020-09-14 13:00:05,2020-09-14 13:00:05,2020-09-14 13:00:06,1,0
"""
ACME = """\
job_id,user,node_num,gpu_num,cpu_num,type,state,submit_time,start_time,end_time,duration,queue,gpu_time
dlc1,u1,2,16,96,Other,FAILED,2023-05-17 11:00:00+08:00,2023-05-17 11:00:10+08:00,2023-05-17 11:01:10+08:00,70,10.0,1120.0
dlc2,u2,1,8,96,SFT,CANCELLED,2023-05-17 11:05:00+08:00,,2023-05-17 11:06:00+08:00,60,,480.0
dlc3,u2,1,1,12,Eval,COMPLETED,2023-05-17 13:00:00+08:00,2023-05-17 13:00:00+08:00,2023-05-17 14:00:00+08:00,3600,0.0,3600.0
"""  # noqa: E501
ALIBABA = """\
job_name,organization,gpu_model,cpu_request,gpu_request,worker_num,submit_time,duration,job_type
11,007,A10,20,8,4,0,86400,HP
12,57,H800,15,0.25,3,1500,410,Spot
"""


def stay(start, end, *gpus):
    start, end = (time and f"2017-10-17 {time}:00" for time in (start, end))
    detail = [{"ip": f"m{m}", "gpus": [f"gpu{n}" for n in range(k)]} for m, k in enumerate(gpus)]
    return {"start_time": start, "end_time": end, "detail": detail}


PHILLY = json.dumps(
    [
        {"jobid": job, "vc": "066e99", "user": "1e5", "submitted_time": "2017-10-17 01:00:00"}
        | {"attempts": attempts}
        for job, attempts in {
            "twice": [stay("01:01", "01:02", 8, 8), stay("01:05", "02:05", 8, 8)],
            "never": [],
            "gap": [stay(None, "01:10", 1), stay("01:20", "01:30", 1)],
            "open": [stay("02:00", None, 2)],
        }.items()
    ],
    indent=1,
)


def listed(workload, *columns):
    """The jobs as plain lists, with None for a blank."""
    jobs = workload.jobs[list(columns)].astype(object)
    return jobs.where(jobs.notna(), None).to_numpy().tolist()


def count(counts, words):
    """Of the one reason or remark that has these words."""
    (found,) = (number for what, number in counts.items() if words in what)
    return found
