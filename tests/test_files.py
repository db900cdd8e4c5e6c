"""An edit changes a file's text and nothing else, and one that fails loses nothing."""

import contextlib
import os
import sys

import harness
import pytest

from gradsan.files import rewrite

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses attributes and limits")


def facts(path):
    status = path.stat()
    attributes = {name: os.getxattr(path, name) for name in os.listxattr(path)}
    return status.st_mode, status.st_uid, status.st_gid, status.st_nlink, attributes


@pytest.mark.parametrize("extra", ["nothing", "hard link", "attribute"])
def test_only_the_text_changes(tmp_path, extra):
    file, link, second = (tmp_path / name for name in ("file", "link", "second"))
    file.write_text("the old text")
    link.symlink_to("file")
    with contextlib.suppress(PermissionError):
        os.chown(file, 12, 34)
    file.chmod(0o2751)
    if extra == "hard link":
        second.hardlink_to(file)
    if extra == "attribute":
        with contextlib.suppress(OSError):  # Not every file system has them.
            os.setxattr(file, "user.origin", b"mine")
    before, names = facts(file), set(tmp_path.iterdir())
    rewrite(link, b"new")
    assert {path: path.read_text() for path in tmp_path.iterdir()} == dict.fromkeys(names, "new")
    assert (facts(file), link.is_symlink()) == (before, True)


@pytest.mark.parametrize("linked", [False, True])
@pytest.mark.parametrize("room", [2, 10], ids=["no room for a copy", "no room for the new text"])
def test_a_write_that_fails_leaves_the_old_text(tmp_path, linked, room):
    (tmp_path / "file").write_text("old")
    if linked:
        (tmp_path / "second").hardlink_to(tmp_path / "file")
    before = {path: path.read_text() for path in tmp_path.iterdir()}
    code = f"""if True:
        import pathlib, resource
        from gradsan.files import rewrite
        resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))
        rewrite(pathlib.Path("file"), b"new" * 100)
    """
    assert "File too large" in harness.python("-Bc", code, cwd=tmp_path).stderr
    assert {path: path.read_text() for path in tmp_path.iterdir()} == before
