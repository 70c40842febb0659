import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.ray, pytest.mark.long, pytest.mark.timeout(400)]

SCRIPT = Path(__file__).parents[2] / "scripts" / "faults" / "exact.py"


def test_counts_are_exact_through_kills_rebalances_a_restart_and_a_lost_node(home, environment):
    (home / "text").write_text("".join(f"{n % 97} and {n % 1009}\n" for n in range(30_000)))
    command = [sys.executable, SCRIPT, home / "text", "--kills", "3"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.stdout.count(": exact") == 4 and not done.returncode, done.stdout + done.stderr
    for fault in ("kills", "node"):  # the script lists each step's restarts
        assert re.search(rf"^{fault}: exact \({{[^}}]*: [1-9]", done.stdout, re.M), done.stdout
