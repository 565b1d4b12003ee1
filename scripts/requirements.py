"""Prints requirements for pip: an extra's, `runtime`, `lowest` for its floors, or `image` to build too."""

import sys
import tomllib
from pathlib import Path

declared = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))
project = declared["project"]
runtime = project["dependencies"]
groups = {"runtime": runtime, "lowest": [requirement.replace(">=", "==") for requirement in runtime]}
groups["image"] = runtime + declared["build-system"]["requires"]
print(*(groups | project["optional-dependencies"])[sys.argv[1]], sep="\n")
