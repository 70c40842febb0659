"""scratch.py COMMAND...: runs a command in a temporary folder, and leaves nothing of it behind.

What the command writes to standard error is shown only if it fails.
"""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile

signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
with tempfile.TemporaryDirectory(prefix="peer-") as folder, tempfile.TemporaryFile() as log:
    process = subprocess.Popen(sys.argv[1:], cwd=folder, stderr=log, process_group=0)
    try:
        process.wait()
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    if process.returncode:
        log.seek(0)
        sys.stderr.buffer.write(log.read())
sys.exit(process.returncode)
