"""Runs of a job in a process of their own: python -m tests.jobs.ordeals NAME FOLDER"""

import itertools
import json
import os
import random
import resource
import signal
import sys
from collections import deque
from pathlib import Path

from tests.jobs.fake import FakeModel, run


def write(folder, count):
    with (folder / "in.csv").open("w") as file:
        file.write("id,text\n")
        file.writelines(f"{number},ticket {number:0100}\n" for number in range(count))


def calls_of_a_run(folder, fatal=None):
    """Counts the calls that a run makes. At the fatal one, it is killed."""
    calls = itertools.count()
    sys.setprofile(lambda *_: next(calls) == fatal and os.kill(os.getpid(), signal.SIGKILL))
    run(folder, FakeModel(), output="out.csv", fields="sum:int")
    sys.setprofile(None)
    return next(calls)


def kills(folder):
    """Moments are spread over the calls of a whole run, so they fall in reading, computing and writing."""
    for name in ("unbroken", "killed"):
        (folder / name).mkdir()
        write(folder / name, 60)
    run(folder / "unbroken", FakeModel(), output="first.csv", fields="sum:int")  # imports and caches
    most = calls_of_a_run(folder / "unbroken")
    least = calls_of_a_run(folder / "unbroken")
    rng, killed = random.Random(0), 0
    while killed < 20:
        moment = rng.randrange(least // 2, least if killed < 15 else most)
        if not (child := os.fork()):
            calls_of_a_run(folder / "killed", moment)
            os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, -signal.SIGKILL)
        killed += status != 0
    return run(folder / "killed", FakeModel(), output="out.csv", fields="sum:int").tally.resumed


def memory(folder):
    """The peak of RAM after a job of each size."""
    model, sizes = FakeModel(), []
    model.asked = deque(maxlen=1)
    for count in (5_000, 50_000):
        write(folder, count)
        assert run(folder, model, output=f"{count}.jsonl").tally.computed == count
        sizes.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    return sizes


if __name__ == "__main__":
    # A new program inherits its parent's peak of RAM, and a forked child does not.
    if child := os.fork():
        sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    print(json.dumps({"kills": kills, "memory": memory}[sys.argv[1]](Path(sys.argv[2]))))
