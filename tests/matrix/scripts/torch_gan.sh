#!/bin/bash
set -e
mkdir -p samples
python -m toygan --n-epochs 12 --out samples
