import random

from driver import epochs

best, history = 2.0, []
doomed = "deleted in the loop"


def draw():
    draw.calls += 1
    return random.random()


draw.calls = 0
for epoch in epochs(5, ignore=["scratch"]):
    scratch = (item for item in "dead")
    history.append(draw())
    best = min(best, history[-1])
    if epoch == 0:
        first = history[0]
        del doomed
result = (best, history, first, draw.calls, "doomed" in globals())
