import threading

lock = threading.Lock()
calls = []


class Note:
    def __init__(self, text):
        self.text = text


def call(text):
    with lock:
        calls.append(Note(text))
