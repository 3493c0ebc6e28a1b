"""What a test needs from outside the project."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def lacking(reason):
    """Skips the test, except in CI, which installs all that the tests need."""
    if os.environ.get("HARNESSGRID_TESTS_MUST_RUN"):
        pytest.fail(reason)
    pytest.skip(reason)


def require_program(name):
    return shutil.which(name) or lacking(f"needs {name}")


def shared_data(relative_path):
    """Real benchmark data, which is not part of the project."""
    path = ROOT.parent / "shared" / "data" / relative_path
    if not path.exists():
        skip = lacking if (ROOT.parent / "shared").exists() else pytest.skip
        skip(f"needs ../shared/data/{relative_path}")
    return path
