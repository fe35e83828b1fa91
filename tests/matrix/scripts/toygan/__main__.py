import argparse
from pathlib import Path

import torch

from .engine import train

parser = argparse.ArgumentParser(prog="toygan")
parser.add_argument("--n-epochs", type=int, required=True)
parser.add_argument("--latent", type=int, default=4)
parser.add_argument("--out", type=Path, required=True)

torch.manual_seed(999)
train(parser.parse_args())
