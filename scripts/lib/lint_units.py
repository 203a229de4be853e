"""Prints the compiled files that are or include one of the given paths, or else all of them.

usage: lint_units.py COMPILE_COMMANDS [PATH...]
"""

import json
import sys
from pathlib import Path

wanted = [str(Path(path).resolve()) for path in sys.argv[2:]]
units = [Path(entry["file"]) for entry in json.loads(Path(sys.argv[1]).read_text())]
for unit in sorted(units, key=lambda path: path.read_text().count("#include"), reverse=True):
    if not wanted or any(path in f"{unit} {unit.read_text()}" for path in wanted):
        print(unit, end="\0")
