"""Prints requirements for pip: an extra's, `runtime`, or `lowest` for the run-time floors."""

import sys
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
runtime = project["dependencies"]
groups = {"runtime": runtime, "lowest": [requirement.replace(">=", "==") for requirement in runtime]}
print(*(groups | project["optional-dependencies"])[sys.argv[1]], sep="\n")
