"""Data-parallel training in the standard library: every rank draws its own numbers, and rank 0 adds them up."""

import json
import os
import random
import socket
import sys
import time
from pathlib import Path

from gpuportal import epochs

RANK, WORLD = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
MASTER = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])


def connect():
    if RANK == 0:
        with socket.create_server(MASTER) as server:
            return [server.accept()[0].makefile("rw") for _ in range(WORLD - 1)]
    while True:
        try:
            return [socket.create_connection(MASTER).makefile("rw")]
        except ConnectionRefusedError:
            time.sleep(0.02)


def all_reduce(value):
    if RANK == 0:
        value = sum([value, *sorted(json.loads(peer.readline()) for peer in peers)])
    for peer in peers:
        print(json.dumps(value), file=peer, flush=True)
    return json.loads(peers[0].readline()) if RANK else value


peers = connect()
random.seed(RANK)
weight, draws = 0.0, []
for epoch in epochs(5, weight=weight, draws=draws):
    print(f"rank {RANK} epoch {epoch}")
    if epoch == 3 and Path.cwd().name in sys.argv[1:]:  # the starts that are to stand still
        time.sleep(600)
    draws.append(random.random())
    weight = 0.9 * weight + all_reduce(draws[-1])
print(f"RESULT {RANK} {weight:.12f} {sum(draws):.12f}")
if RANK == 0:
    Path("weight.txt").write_text(repr(weight))
