"""What `pyproject.toml` says that the product needs."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.site import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
OURS = ("accounts", "delegation", "drivethru", "marketplace")


def imported_by(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = [node.module] if isinstance(node, ast.ImportFrom) else [each.name for each in node.names]
            yield from (each.partition(".")[0] for each in names)


def test_every_library_that_the_product_imports_is_declared():
    extras = (each for name, listed in PROJECT["optional-dependencies"].items() if name != "dev" for each in listed)
    declared = {canonicalize_name(Requirement(each).name) for each in (*PROJECT["dependencies"], *extras)}
    imported = {name for folder in OURS for file in (ROOT / folder).rglob("*.py") for name in imported_by(file)}
    owners = packages_distributions()
    outside = imported - {*OURS, *sys.stdlib_module_names}
    assert {name for name in outside if not declared & set(map(canonicalize_name, owners.get(name, [])))} == set()


def test_the_light_client_has_the_version_and_the_requirements_of_the_site():
    """The two share their files, so they can be installed together only while they ask for the same."""
    client = tomllib.loads((ROOT / "packaging/client/pyproject.toml").read_text())["project"]
    extras = [each for listed in client["optional-dependencies"].values() for each in listed]
    assert {*client["dependencies"], *extras} <= {*PROJECT["dependencies"]}
    assert (client["version"], client["requires-python"]) == (PROJECT["version"], PROJECT["requires-python"])


@pytest.mark.parametrize(
    ("system", "machine", "kernel", "python", "has_wheel"),
    [
        ("linux", "x86_64", "#1 SMP Debian 6.1", "3.14", True),
        ("linux", "x86_64", "#1 SMP Debian 6.1", "3.15", False),
        ("darwin", "arm64", "Darwin Kernel Version 23.0.0", "3.11", True),
        ("darwin", "arm64", "Darwin Kernel Version 22.6.0", "3.11", False),
        ("darwin", "x86_64", "Darwin Kernel Version 24.1.0", "3.11", False),
    ],
)
def test_onnxruntime_is_asked_for_only_where_it_has_a_wheel(system, machine, kernel, python, has_wheel):
    [needed] = [Requirement(each) for each in PROJECT["dependencies"] if each.startswith("onnxruntime")]
    place = {"sys_platform": system, "platform_machine": machine, "platform_version": kernel, "python_version": python}
    assert needed.marker.evaluate(place) is has_wheel
