"""The file spouts' positions in format 2, for the files of connectors_1.py. These never change."""

from formats.connectors_1 import LINES, LOG, LOG_TIME, OLD_LOG, OLD_LOG_TIME, URL

_LOG_PRINT = (LOG, 8, 8, 18344223130343921752, 2181178913)
_OLD_PRINT = (OLD_LOG, 4, 4, 17072103293500516677, 3800583600)
_LOG_MARK, _OLD_MARK = 1838281907459330133, 1097928857379979072
_NO_FLAGS = (False,) * 6


def file_positions(folder, inode):
    """Each file has LINES. The one that was read in part has been renamed since."""
    place = (0, 0, 7, (LINES, 50, 50, 4653862987772571941, None))
    return {
        f"{folder}/done": (1, 50, None, True, (1, LOG_TIME)),
        f"{folder}/old-name": (1, 50, place, False, (inode, LOG_TIME)),
    }


def log_positions(log, inode, old_inode):
    """It has LOG, and a rotation with OLD_LOG that is not read. Another log is empty."""
    spare = (False, True, False, False, False, False)
    return {
        "past": {log: (OLD_LOG_TIME, inode, [17072103293500516677])},
        (log, 1): (
            (log, 8, LOG_TIME, inode),
            (0, 0, 1, _LOG_PRINT),
            False,
            (log, 7, _LOG_MARK, 1, 0, None),
            (False, False, True, False, False, False),
        ),
        (log, 2): (
            (f"{log}.1", 4, OLD_LOG_TIME, old_inode),
            (0, 0, 0, _OLD_PRINT),
            False,
            (log, 7, _OLD_MARK, 1, 0, None),
            spare,
        ),
        (f"{log}-other", 0): None,
    }


URL_POSITIONS = {
    "past": {},
    (URL, 1): (
        (URL, 8, 2918088848, URL),
        (0, 0, 1, _LOG_PRINT),
        False,
        (URL, 7, None, 1, 0, None),
        _NO_FLAGS,
    ),
}
