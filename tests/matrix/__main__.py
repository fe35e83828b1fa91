"""Kills each script of the matrix at seeded moments, and prints a Markdown table of how each ended."""

import argparse
import shutil
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

from tests.matrix.cases import CASES
from tests.matrix.judge import DECLARED, IDENTICAL, examine
from tests.matrix.kills import BY_MINUTES


def describe_kills(starts):
    phrases = []
    for killed, following in pairwise(starts):
        timed = ", saving by minutes" if killed.kill.interval == BY_MINUTES else ""
        step = (killed.resumed_at or 0) + killed.kill.hold
        phrases.append(f"{killed.kill.how} in step {step}{timed}: kept {following.resumed_at or 0}")
    return "; ".join(phrases)


def row(*cells):
    return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"


def main():
    parser = argparse.ArgumentParser(prog="scripts/matrix", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="a script's name, or its beginning (default: all)")
    parser.add_argument("--seed", type=int, default=1, help="chooses the kills and the jobs' seed (default: 1)")
    parser.add_argument("--jobs", type=int, default=1, help="how many scripts to examine at a time (default: 1)")
    options = parser.parse_args()
    for beginning in options.names:
        if not any(name.startswith(beginning) for name in CASES):
            parser.error(f"No script's name begins with {beginning}. Choose from: {', '.join(CASES)}.")
    if options.jobs < 1:
        parser.error("--jobs must be 1 or more.")
    cases = [case for name, case in CASES.items() if name.startswith(tuple(options.names) or "")]

    root = Path(tempfile.mkdtemp(prefix="gpuportal-matrix-"))
    outcomes = Counter()
    print(row("script", "what it shows", "kills", "outcome"), row(*["---"] * 4), sep="\n", flush=True)
    with ThreadPoolExecutor(options.jobs) as pool:
        verdicts = pool.map(lambda case: examine(case, root / case.name, options.seed), cases)
        for case, verdict in zip(cases, verdicts, strict=True):
            outcomes[verdict.outcome] += 1
            outcome = f"{verdict.outcome} ({verdict.detail})" if verdict.detail else verdict.outcome
            print(row(f"`{case.name}`", case.shows, describe_kills(verdict.starts), outcome), flush=True)

    print(f"\nSeed {options.seed}: " + ", ".join(f"{count} {name}" for name, count in outcomes.most_common()) + ".")
    if outcomes.keys() - {IDENTICAL, DECLARED}:
        sys.exit(f"The job folders are in {root}.")
    shutil.rmtree(root)


if __name__ == "__main__":
    main()
