"""These tests run whole programs, as a user would, each with a Ray of its own."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest


@pytest.fixture
def home():
    """An empty folder, with a path short enough for Ray's sockets."""
    folder = tempfile.mkdtemp(prefix="h", dir="/tmp")
    yield Path(folder)
    shutil.rmtree(folder)


@pytest.fixture
def environment(home):
    """No setting of Ray's, and nowhere to leave files but `home`."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    return kept | {"HOME": str(home), "TMPDIR": str(home)}
