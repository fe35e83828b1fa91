"""Stops a script at a chosen line of its output, so that a test can evict an unmodified script at an exact epoch."""

import json
import os
import sys
import threading


class HoldingOutput:
    def __init__(self, stream, text, times):
        self._stream, self._text, self._times = stream, text, times

    def __getattr__(self, name):
        return getattr(self._stream, name)

    def write(self, data):
        written = self._stream.write(data)
        self._times -= data.count(self._text)
        if self._times <= 0:
            self._stream.write("[held]\n")
            threading.Event().wait()
        return written


sys.stdout = HoldingOutput(sys.stdout, *json.loads(os.environ["HOLD_AT"]))
