"""A sibling module whose globals a loop changes."""

step = 0
seen = []


def advance():
    global step
    step += 1
    seen.append(step)
