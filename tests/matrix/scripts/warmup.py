"""A learning rate that rises and then falls with the count of steps."""

step = 0


def advance(optimizer, peak=0.05, warmup_steps=20):
    global step
    step += 1
    for group in optimizer.param_groups:
        group["lr"] = peak * min(step / warmup_steps, (warmup_steps / step) ** 0.5)
