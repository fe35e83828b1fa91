#!/bin/bash
export GLOO_SOCKET_IFNAME=lo
torchrun --nnodes 1 --nproc-per-node 2 --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1 \
    torch_ddp.py --epochs 12
