"""pyproject.toml declares what the code imports, and no more. `make test-lowest` tries the floors."""

import ast
import importlib.metadata
import sys
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from support import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
PACKAGE = ROOT / "service" / "tokmap"


def names(requirements):
    return {canonicalize_name(Requirement(requirement).name) for requirement in requirements}


RUNTIME = names(PROJECT["dependencies"])
EXTRAS = {extra: names(listed) for extra, listed in PROJECT["optional-dependencies"].items()}


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


@pytest.fixture(scope="module")
def imports():
    """Yields each file under a folder with, for each outside module, the packages that could provide it."""
    providers = importlib.metadata.packages_distributions()

    def under(folder, own):
        for path in folder.rglob("*.py"):
            for module in set(imported_modules(path)) - sys.stdlib_module_names - {"tokmap", *own}:
                yield path, set(map(canonicalize_name, providers.get(module, [module])))

    return under


def test_the_package_imports_only_what_it_declares(imports):
    allowed = RUNTIME | EXTRAS["arrow"]
    undeclared = [
        (path, packages)
        for path, packages in imports(PACKAGE, [])
        if not packages & (allowed | EXTRAS["verify"] if PACKAGE / "verify" in path.parents else allowed)
    ]
    assert not undeclared


def test_the_package_declares_only_what_it_imports(imports):
    assert not RUNTIME.difference(*(packages for _, packages in imports(PACKAGE, [])))


def test_the_tests_import_only_what_is_declared(imports):
    own = [path.stem for folder in (ROOT, ROOT / "tests") for path in folder.iterdir()]
    declared = RUNTIME | EXTRAS["test"]
    assert not [
        (path, packages) for path, packages in imports(ROOT / "tests", own) if not packages & declared
    ]


@pytest.mark.parametrize("requirement", PROJECT["dependencies"])
def test_each_dependency_has_a_floor(requirement):
    assert {">=", "=="} & {clause.operator for clause in Requirement(requirement).specifier}
