#!/usr/bin/env python
"""Django's management commands. `gpuportal manage` does the same where there is no checkout."""

import sys

from gpuportal.cli import main

if __name__ == "__main__":
    main(["manage", *sys.argv[1:]])
