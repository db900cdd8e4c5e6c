"""Many ways in which a training script writes. Each has a folder of its own in `results`.

It first trains with a bug, and then tries every way. It fails if one that is named in its arguments
does not work as in a plain run. The others may fail, and must only do no harm.
"""

import ctypes
import dbm.dumb
import gzip
import io
import logging.handlers
import mmap
import multiprocessing
import os
import shelve
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import threading
import zipfile
from pathlib import Path

import numpy
import torch

net = torch.nn.Linear(2, 1)
opt = torch.optim.SGD(net.parameters(), lr=0.01)
for _ in range(8):
    net(torch.ones(2)).square().sum().backward()
    opt.step()

WAYS = {}
libc = ctypes.CDLL(None)


def way(function):
    WAYS[function.__name__] = function


def holds(path, text="new"):
    assert Path(path).read_text() == text


def shell(command):
    subprocess.run(command, shell=True, check=True, capture_output=True)


@way
def savetxt():
    numpy.savetxt("kept", [1.0])
    numpy.savetxt("new.gz", [2.0])
    assert (numpy.loadtxt("kept"), numpy.loadtxt("new.gz")) == (1, 2)


@way
def arrays():
    numpy.memmap("kept", mode="r+")[:] = list(b"new")
    holds("kept")
    numpy.ones(2).tofile("kept")
    assert numpy.fromfile("kept").sum() == 2
    numpy.savez("more", a=[1])


@way
def mapped():
    with open("kept", "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[:] = b"new"
    holds("kept")


@way
def archive():
    from torch.package import PackageExporter, PackageImporter

    with PackageExporter("kept") as package:  # It opens its file as `torch.export.save` does.
        package.save_text("notes", "a", "new")
    assert PackageImporter("kept").load_text("notes", "a") == "new"


@way
def raw_file():
    with io.FileIO("kept", "w") as file:
        file.write(b"new")
    with open("kept", "rb", buffering=0) as file:
        assert isinstance(file, io.FileIO) and file.read() == b"new"


@way
def backup():
    os.rename("inner", "previous")
    os.mkdir("inner")
    Path("inner/kept").write_text("new")
    holds("previous/kept", "old")
    holds("inner/kept")


@way
def database():
    sqlite3.connect("runs.db", isolation_level=None).execute("insert into runs values (2)")
    with sqlite3.connect("file:runs.db?mode=ro", uri=True) as connection:
        assert connection.execute("select count(*) from runs").fetchone() == (2,)
    sqlite3.connect("new.db").execute("create table runs (x)")


@way
def shelf():
    with shelve.Shelf(dbm.dumb.open("shelf")) as values:
        values["a"] = 1


@way
def temporary():
    tempfile.NamedTemporaryFile(dir=".").close()
    for place in (".", None):
        with tempfile.TemporaryFile(dir=place), tempfile.TemporaryDirectory(dir=place) as folder:
            Path(folder, "a").write_text("new")
            Path(folder, "b").touch()
            os.replace(Path(folder, "a"), "kept")
        assert not os.path.exists(folder)
    holds("kept")


@way
def rotated_log():
    handler = logging.handlers.RotatingFileHandler("kept", backupCount=1)
    handler.doRollover()
    holds("kept.1", "old")


@way
def compressed():
    with gzip.open("kept", "wt") as file:
        file.write("new")
    with zipfile.ZipFile("kept", "w") as archive:
        archive.writestr("inner/kept", "new")
    shutil.unpack_archive("kept", ".", "zip")
    holds("inner/kept")


@way
def run_folder():
    start = Path.cwd()
    os.makedirs("outputs/today")
    os.chdir("outputs/today")
    assert Path.cwd() == start / "outputs/today"
    torch.save(1, "last.pt")
    holds("../../kept", "old")
    assert [path.name for path in start.glob("outputs/**/*.pt")] == ["last.pt"]
    assert torch.load(start / "outputs/today/last.pt") == 1


@way
def cleared():
    shutil.rmtree("inner")
    os.truncate("kept", 0)
    os.remove("runs.db")
    assert os.listdir() == ["kept"]
    holds("kept", "")


@way
def linked():
    os.link("kept", "second")
    Path("second").write_text("new")
    os.symlink(os.path.abspath("inner/kept"), link := tempfile.mktemp())
    Path(link).write_text("new")
    holds("inner/kept")


@way
def metadata():
    for path in ("kept", "inner"):
        os.chmod(path, 0o700)
        os.utime(path, (0, 0))
    Path("done").touch()
    holds("done", "")


@way
def thread():
    worker = threading.Thread(target=Path("kept").write_text, args=["new"])
    worker.start()
    worker.join()
    holds("kept")


@way
def python_child():
    code = "import os; os.rename('inner', 'previous'); open('kept', 'w').write('new')"
    subprocess.run([sys.executable, "-c", code], check=True)
    holds("kept")


@way
def data_loader():
    def collate(rows):
        Path("kept").write_text("new")
        return torch.tensor(rows)

    # The tests' fork server hands down its temporary folder, where a worker would put a socket.
    multiprocessing.current_process()._config.pop("tempdir", None)
    context = multiprocessing.get_context("fork")
    loader = torch.utils.data.DataLoader(
        [1, 2], 2, num_workers=1, collate_fn=collate, multiprocessing_context=context
    )
    assert [batch.tolist() for batch in loader] == [[1, 2]]
    holds("kept")


@way
def devices():
    shell("echo > /dev/null; echo > /dev/stderr")
    os.write(os.openpty()[1], b"new")


@way
def shell_command():
    shell("echo new > kept; echo new > ../../linked/kept; rm runs.db; mv inner old; mkdir inner")
    holds("kept", "new\n")


@way
def shell_metadata():
    shell("chmod 700 kept inner; touch -c runs.db; chown 1:1 inner/kept || true")


@way
def shell_links():
    shell('ln kept "$TMPDIR/hard"; echo new > "$TMPDIR/hard"; mv inner "$TMPDIR/moved"')


@way
def isolated_python():
    subprocess.run([sys.executable, "-I", "-c", "open('kept', 'w').write('new')"], check=True)
    holds("kept")


@way
def c_library():
    done = [
        libc.truncate(b"kept", ctypes.c_long(1)),
        libc.open(b"inner/kept", os.O_RDONLY | os.O_TRUNC),
        libc.creat(b"new", 0o644),
        libc.unlink(b"runs.db"),
        libc.mkfifo(b"pipe", 0o644),
    ]
    libc.setxattr(b"kept", b"user.note", b"new", ctypes.c_long(3), 0)
    assert min(done) >= 0


@way
def file_backed_tensor():
    torch.from_file("kept", shared=True, size=3, dtype=torch.uint8)[:] = torch.tensor([*b"new"])
    holds("kept")


@way
def by_descriptor():
    folder = os.open("inner", os.O_RDONLY)
    os.fchmod(file := os.open("kept", os.O_RDONLY), 0o700)
    shell(f"echo new > /proc/{os.getpid()}/fd/{file}")
    os.unlink("kept", dir_fd=folder)


home, failed = Path.cwd(), []
for name in sorted(os.listdir("results")):
    os.chdir(home / "results" / name)
    try:
        WAYS[name]()
    except Exception as error:
        if name in sys.argv:
            failed.append(f"{name}: {error!r}")
assert not failed, failed
