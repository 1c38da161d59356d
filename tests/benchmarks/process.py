"""What a process costs."""

import json
import sys
from typing import NamedTuple

from tests.support import ROOT, python

MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024
_GO_BETWEEN = """
import json, resource, subprocess, sys
done = subprocess.run([sys.executable, *sys.argv[1:]], check=True, stdout=subprocess.PIPE)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(json.dumps([done.stdout.decode(), used.ru_utime + used.ru_stime, used.ru_maxrss]))
"""


class Cost(NamedTuple):
    printed: str
    cpu_s: float
    peak_bytes: int


def as_process(*args):
    """On Linux a process's peak memory starts at its parent's, so a small one stands between."""
    printed, cpu_s, maxrss = json.loads(python("-c", _GO_BETWEEN, *args, cwd=ROOT))
    return Cost(printed, cpu_s, maxrss * MAXRSS_BYTES)
