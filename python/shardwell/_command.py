"""Runs the `shardwell` command, which the package has beside its library."""

import os
import sys
from pathlib import Path
from typing import NoReturn


def main() -> NoReturn:
    os.execv(Path(__file__).with_name("shardwell"), ["shardwell", *sys.argv[1:]])
