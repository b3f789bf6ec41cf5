"""Runs numbered cases in a child process, so that a crash or a hang is reported like any other failure."""

import multiprocessing
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import click

from tests.fuzz.worker import CPU_SECONDS, TARGETS, attempt, restrict


def new_worker():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), restrict)


@click.command(help=__doc__)
@click.argument("target", type=click.Choice(list(TARGETS)))
@click.option("--start", default=0, help="The first case's number, which is also its seed.")
@click.option("--count", default=1000, help="How many cases to run.")
@click.option("--compute", default="CpuRef", help="The backends that run the models, best first.")
def main(target, start, count, compute):
    worker, outcomes = new_worker(), Counter()
    for number in range(start, start + count):
        try:
            outcome, fault = worker.submit(attempt, target, number, compute.split(",")).result()
        except BrokenProcessPool:
            worker = new_worker()
            outcome, fault = "failed", f"the process crashed, or took over {CPU_SECONDS} s"
        outcomes[outcome] += 1
        if fault:
            print(f"case {number}: {fault}", flush=True)
    worker.shutdown()
    print(", ".join(f"{outcomes[outcome]} {outcome}" for outcome in ("ran", "refused", "failed")))
    sys.exit(outcomes["failed"] > 0)


if __name__ == "__main__":
    main()
