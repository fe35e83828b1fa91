"""A stand-in for a framework, so that the tests of a loop's control flow need only the standard library."""

import random


class Model:
    def __init__(self):
        self.weight = 0.0
        self.steps = 0

    def backward(self, batch=1):
        self.weight = self.weight * 0.9 + random.random() * batch
        self.steps += 1

    def __repr__(self):
        return f"Model({self.weight}, {self.steps})"
