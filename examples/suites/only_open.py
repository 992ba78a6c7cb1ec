"""A pytest plugin that runs only the tests in $BISECT_TESTS. See docs/suites.md."""

import os
from pathlib import Path
from typing import Any


def report_names(node_id: str) -> set[str]:
    """What pytest's JUnit report calls the test, and its module if that cannot be imported."""
    address, bracket, parameters = node_id.partition("[")
    path, *names = address.split("::")
    module = path.removesuffix(".py").replace("/", ".")
    return {module, ".".join([module, *names]) + bracket + parameters}


def pytest_collection_modifyitems(items: list[Any]) -> None:
    listing = os.environ.get("BISECT_TESTS")
    if wanted := set(Path(listing).read_text(encoding="utf-8").splitlines() if listing else []):
        items[:] = [item for item in items if wanted & report_names(item.nodeid)]
