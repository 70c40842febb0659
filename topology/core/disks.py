"""What the checkpoints and the file sinks both ask of a local disk."""

import os


def sync_folder(path: str) -> None:
    """Makes the files that were added to a folder, or renamed there, outlast a loss of power."""
    folder = os.open(path, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
