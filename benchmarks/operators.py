"""Time each kind of operator beside LiteRT's default kernels, host array in to host array out.

    python -m benchmarks.operators ['CONV_2D*' '*/int8' ...]

LiteRT's time is that of its best thread count. A ratio above 1 means that we are faster.
"""

import argparse
import fnmatch
import statistics

from benchmarks.latency import PEERS, compare
from benchmarks.operator_cases import CASES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=["*"], metavar="PATTERN", help="the cases to time")
    parser.add_argument("--peer", default="CpuAcc", choices=PEERS, help="what to set against LiteRT")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.05, help="for each peer in each round")
    args = parser.parse_args()
    ratios = []
    print(f"{'case':44} {args.peer + ' ms':>10} {'LiteRT ms':>10} {'ratio':>7}")
    for name, build in CASES.items():
        if not any(fnmatch.fnmatch(name, pattern) for pattern in args.patterns):
            continue
        ours, theirs = compare(build(), [args.peer, "XNNPACK"], args.rounds, args.seconds)
        ratios.append(theirs / ours)
        print(f"{name:44} {ours:10.3f} {theirs:10.3f} {ratios[-1]:7.2f}", flush=True)
    if ratios:
        print(f"geometric mean of {len(ratios)} ratios: {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
