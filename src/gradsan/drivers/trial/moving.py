"""Renames and hard links that work in a plain run, and that confinement would make fail.

The kernel refuses both between two overlays, and in a user namespace it renames no folder that was
there before the overlay. Old versions of Landlock refuse both between any two folders.
"""

import errno
import functools
import os
import shutil
from collections.abc import Callable
from typing import Any


def copy_where_refused() -> None:
    for name, instead in (("rename", move), ("replace", move), ("link", _link)):
        setattr(os, name, _with_fallback(getattr(os, name), instead))


def _with_fallback(original: Callable[..., None], instead: Callable[[Any, Any], None]) -> Any:
    @functools.wraps(original)
    def attempt(src: Any, dst: Any, **options: Any) -> None:
        try:
            return original(src, dst, **options)
        except OSError as error:
            relative = any(options.get(key) is not None for key in ("src_dir_fd", "dst_dir_fd"))
            if error.errno != errno.EXDEV or relative:
                raise
        instead(src, dst)

    return attempt


def move(old: Any, new: Any) -> None:
    """As a rename would, by copying."""
    if os.path.isdir(old) and not os.path.islink(old):
        if os.path.lexists(new):
            os.rmdir(new)
        shutil.copytree(old, new, symlinks=True)
        shutil.rmtree(old)
    else:
        if os.path.lexists(old) and os.path.lexists(new):
            os.remove(new)
        shutil.copy2(old, new, follow_symlinks=False)
        os.remove(old)


def _link(old: Any, new: Any) -> None:
    shutil.copy2(old, new)
