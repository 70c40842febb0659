"""Usage: check.py FOLDER COUNT. Fails unless the folder's files hold every number below COUNT."""

import struct
import sys
from pathlib import Path

folder, count = Path(sys.argv[1]), int(sys.argv[2])
data = b"".join(path.read_bytes() for path in folder.glob("*.numbers"))
found = [n for (n,) in struct.iter_unpack("<q", data)]
distinct = set(found)
missing = sorted(set(range(count)) - distinct)
strays = distinct - set(range(count))
print(f"{count:,} numbers: {len(missing):,} missing, {len(found) - len(distinct):,} duplicates")
if missing or strays:
    sys.exit(f"Missing: {missing[:10]}. Never sent: {sorted(strays)[:10]}.")
