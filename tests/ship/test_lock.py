"""deploy/constraints.txt fixes the version of every package in the image. `make lock` writes it."""

import tomllib

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ship.programs import ROOT

LINES = (ROOT / "deploy/constraints.txt").read_text().splitlines()


def test_the_lock_satisfies_what_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    pins = [Requirement(line) for line in LINES if not line.startswith("#")]
    for declared in map(
        Requirement, project["project"]["dependencies"] + project["build-system"]["requires"]
    ):
        versions = [str(pin.specifier)[2:] for pin in pins if pin.name == canonicalize_name(declared.name)]
        assert versions and all(map(declared.specifier.contains, versions)), f"{declared}: run `make lock`"


def test_the_lock_names_no_registry():
    assert not [line for line in LINES if "://" in line or line.startswith("-")]
