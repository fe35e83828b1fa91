"""A script that checkpoints itself, for the tests of rounds, pruning and room."""

# Counts to LAST, one a round. At the count in $WAIT_AT it waits for the file $GO, having not yet saved.
COUNTS = """
    import os, pathlib, sys, time
    state = pathlib.Path("count")
    count = int(state.read_text()) + 1 if state.exists() else 1
    print("count", count)
    if str(count) == os.environ.get("WAIT_AT"):
        print("waiting")
        while not os.path.exists(os.environ.get("GO", "")): time.sleep(0.02)
    state.write_text(str(count))
    pathlib.Path(f"round-{count}").touch()
    sys.exit(85 if count < int(sys.argv[1]) else 0)
    """


def counts(start):
    return [int(line.split()[1]) for line in start.log.splitlines() if line.startswith("count ")]


def rounds(names):
    return [int(name.split("-")[2]) for name in names]


def held_at(job, count, **environment):
    """A start that waits at a count, with the round before it stored."""
    start = job.start(WAIT_AT=str(count), **environment)
    start.wait_for_log("waiting")
    if len(counts(start)) > 1:
        start.wait_until(lambda: count - 1 in rounds(start.names("checkpoint")), "the last round's checkpoint")
    return start
