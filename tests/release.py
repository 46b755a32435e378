"""A home that byheart 0.1.0 (commit af2410a) wrote, less its cache, models and empty lock files.

It was made with smollm2-135m, in the folder /tmp/byheart-release:

    byheart keys add ann --rate 600 --concurrency 2; byheart keys add bob
    byheart serve     as ann: a session, a batch that ended, and one that a kill cut short after a line
    byheart batch     with the arguments below, killed after four rows
                      the same with --format openai, and on requests.jsonl, each stopped after two rows
    byheart tune      it found the defaults best, so that version's `save_tuning` wrote other values

Never make it again with a later version: what a release stored must open in all of them.
"""

import shutil
from pathlib import Path

FOLDER = Path(__file__).parent / "data" / "release-0.1.0"
ANNS_KEY = "bh-27280d2d681145ca9f152930c637b538907548176ff81cd56fa70ed6871c1076"
BATCH_ARGUMENTS = ["--prompt", "Ticket: {text}", "--labels", "bug,billing", "--kv-type", "f16"]
BATCH_OUTPUT = "/tmp/byheart-release/filled.csv"  # a journal is named after its output's whole path
RESULTS_OUTPUT = "/tmp/byheart-release/labelled.jsonl"  # of --format openai
REQUESTS_OUTPUT = "/tmp/byheart-release/results.jsonl"
MACHINE = "AMD EPYC (family 25, model 1)", 2, "avx2"  # and a tuning after its CPU, threads and kernels


def copy_home(home):
    return shutil.copytree(FOLDER / "home", home, dirs_exist_ok=True)
