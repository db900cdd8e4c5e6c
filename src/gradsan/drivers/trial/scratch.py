"""A temporary folder that is removed whatever a program has made in it."""

import contextlib
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    """Not `TemporaryDirectory`: before Python 3.11.8, it changes modes through symbolic links."""
    root = Path(tempfile.mkdtemp(prefix="gradsan-")).resolve()
    try:
        yield root
    finally:
        for folder, folders, files in os.walk(root):
            for name in folders + files * (os.name == "nt"):  # There a file's own mode counts.
                with contextlib.suppress(OSError):
                    if not os.path.islink(path := os.path.join(folder, name)):
                        os.chmod(path, stat.S_IRWXU)
        shutil.rmtree(root, ignore_errors=True)
