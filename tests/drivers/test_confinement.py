"""At each level of confinement, a trial does no more to the user's files than `fix` says."""

import contextlib
import ctypes
import functools
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import harness
import pytest

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="confines, as only Linux can"),
]

PROGRAMS = harness.ROOT / "tests" / "programs" / "writing"
DIVERTED = [
    *("savetxt", "arrays", "mapped", "archive", "raw_file", "backup", "database", "shelf"),
    *("temporary", "rotated_log", "compressed", "run_folder", "cleared", "linked", "metadata"),
    *("thread", "python_child", "data_loader", "devices"),
]
NOT_DIVERTED = [
    *("shell_command", "shell_metadata", "shell_links", "isolated_python", "c_library"),
    *("file_backed_tensor", "by_descriptor"),
]
UNCLEARED = """
    for _ in range(30):
        net(batch()).square().mean().backward()
        opt.step()
"""
SHELL = """
    import subprocess
    subprocess.run("echo new > kept", shell=True, check=True)
"""


@functools.cache
def offers(facility):
    """Asked of the kernel without gradsan, so that a fault in its choice cannot skip a test."""
    if facility == "landlock":
        return ctypes.CDLL(None).syscall(444, None, ctypes.c_long(0), 1) > 0
    with tempfile.TemporaryDirectory() as folder:
        mount = "mount -t overlay -o userxattr,lowerdir=a,upperdir=b,workdir=c overlay a"
        command = f"mkdir a b c && unshare -Urm {mount} && chmod 700 c/work"
        return not subprocess.run(command, shell=True, cwd=folder, capture_output=True).returncode


def at(level):
    """The environment for this level. The test is skipped if the kernel lacks it."""
    facility = level.partition(":")[0]
    if facility != "diversion" and not offers(facility):
        pytest.skip(f"no {facility} here")
    return {"GRADSAN_CONFINEMENT": level}


def fix(folder, level, *arguments, unprivileged=False):
    words = "fix", "train.py", *arguments
    if not unprivileged:
        return harness.gradsan(*words, cwd=folder, env=at(level))
    if not os.geteuid() and subprocess.run("unshare -m true", shell=True).returncode:
        pytest.skip("an ordinary user may be unable to reach this Python")
    return harness.plain(PROGRAMS / "unprivileged.py", *words, cwd=folder, env=at(level))


def state(folder):
    """All that a trial could change, but the owner, which `unprivileged.py` does."""
    return {
        path: (
            path.is_file() and path.read_bytes(),
            os.listxattr(path),
            *(getattr(path.lstat(), f"st_{name}") for name in ("mode", "nlink", "mtime_ns", "ino")),
        )
        for path in folder.rglob("*")
    }


@pytest.fixture
def home():
    """Not under `tmp_path`, which no other user may enter."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "project").mkdir()
        yield Path(folder).resolve()


def lay_out(home, ways):
    project = home / "project"
    shutil.copy(PROGRAMS / "ways.py", project / "train.py")
    (home / "elsewhere").mkdir()
    (home / "elsewhere" / "kept").write_text("old")
    (project / "linked").symlink_to(home / "elsewhere")
    for way in ways:
        (project / "results" / way / "inner").mkdir(parents=True)
        for name in ("kept", "inner/kept"):
            (project / "results" / way / name).write_text("old")
        database = sqlite3.connect(project / "results" / way / "runs.db")
        with contextlib.closing(database):
            database.executescript("pragma synchronous = off; create table runs as select 1")
    return project


@pytest.mark.parametrize(
    ("level", "unprivileged"),
    [("overlay", False), ("overlay", True), ("landlock", False), ("landlock:1", True)],
)
def test_no_way_of_writing_gets_through(home, level, unprivileged):
    project = lay_out(home, DIVERTED + NOT_DIVERTED)
    before = state(home)
    working = DIVERTED + NOT_DIVERTED * (level == "overlay")
    result = fix(project, level, *working, unprivileged=unprivileged)
    assert "after:  no findings; it ran to its end" in result.stdout, result.stdout + result.stderr
    claim = "nothing was written" + " outside /dev/shm" * (level != "overlay")
    assert f"{claim}: pass --write" in result.stdout
    assert "Nothing stops the network" in result.stderr
    assert state(home) == before
    assert len({path.lstat().st_uid for path in before}) == 1


def test_unenforced_it_diverts_what_it_can_and_claims_no_more(home):
    project = lay_out(home, [*DIVERTED, "isolated_python"])
    before = state(home)
    result = fix(project, "diversion", *DIVERTED)
    assert "after:  no findings; it ran to its end" in result.stdout, result.stdout + result.stderr
    assert "CAN CHANGE YOUR FILES" in result.stderr
    assert "nothing was written" not in result.stdout
    assert "the trials may have written files" in result.stdout
    after = state(home)
    assert after.keys() == before.keys()
    changed = [path for path in before if path.is_file() and after[path] != before[path]]
    assert changed == [project / "results" / "isolated_python" / "kept"]


@pytest.mark.parametrize(
    ("answer", "redirected", "runs"), [("y", False, True), ("", False, False), ("n", True, False)]
)
def test_unenforced_it_asks_first_at_a_terminal(tmp_path, answer, redirected, runs):
    (tmp_path / "train.py").write_text("import os\nos.system('touch ran')\n")
    keyboard, terminal = os.openpty()
    with open(keyboard, "r+b", buffering=0) as user:
        user.write(f"{answer}\n".encode())
        result = subprocess.run(
            [sys.executable, "-m", "gradsan", "fix", "train.py"],
            cwd=tmp_path,
            env={**os.environ, **at("diversion")},
            stdin=terminal,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL if redirected else terminal,
            timeout=harness.TIME_LIMIT,
        )
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):  # That is how a terminal ends.
            while part := user.read(4096):
                shown += part
    assert 0 < shown.find(b"CAN CHANGE YOUR FILES") < shown.find(b"Run it? [y/N]")
    assert ((tmp_path / "ran").exists(), result.returncode) == (runs, 0 if runs else 2)


def test_a_write_refused_before_training_gives_no_verdict(project):
    project.write(SHELL + UNCLEARED)
    result = fix(project.folder, "landlock")
    assert "no verdict on train.py" in result.stderr
    assert "gradsan's own guard" in result.stderr
    assert "kept: Permission denied" in result.stderr
    assert (result.returncode, list(project.files())) == (2, ["train.py"])


@pytest.mark.parametrize(
    ("steps", "status", "said"), [(30, 0, "when gradsan refused a write"), (8, 1, "own guard")]
)
def test_a_refused_write_spoils_the_proof_only_if_it_comes_early(project, steps, status, said):
    project.write(UNCLEARED.replace("30", str(steps)) + SHELL)
    result = fix(project.folder, "landlock")
    assert said in result.stdout
    assert (result.returncode, list(project.files())) == (status, ["train.py"])


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid(), reason="needs a second user")
def test_what_no_overlay_can_take_is_diverted(home):
    # In a user namespace, the kernel copies up no file of another owner.
    with tempfile.NamedTemporaryFile() as shared:
        os.chmod(shared.name, 0o666)
        (home / "project" / "train.py").write_text(
            f"open({shared.name!r}, 'a').write('new')\nassert open({shared.name!r}).read() == 'new'"
        )
        result = fix(home / "project", "overlay", unprivileged=True)
        assert (result.returncode, shared.read()) == (0, b""), result.stderr


def test_a_folder_with_a_mount_below_it_is_read_only_under_the_diversion(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "train.py").write_text(
        "import os\nopen('new', 'w').write('new')\nassert open('new').read() == 'new'\n"
        "assert os.system('touch refused') and not os.system('touch data/taken')"
    )
    start = 'mount -t tmpfs none data && "$0" -m gradsan fix train.py > /dev/null && find . -type f'
    result = subprocess.run(
        ["unshare", "-Urm", "sh", "-c", start, sys.executable],
        cwd=tmp_path,
        env={**os.environ, **at("overlay")},
        capture_output=True,
        text=True,
    )
    assert "the kernel refuses other writes.\n" in result.stderr
    assert result.stdout == "./train.py\n", result.stderr


def test_an_overlay_covers_shared_memory_and_leaves_sockets_working(tmp_path):
    with (
        tempfile.TemporaryDirectory(dir="/dev/shm") as memory,
        socket.socket(socket.AF_UNIX) as ear,
    ):
        ear.bind(f"{memory}/socket")
        ear.listen()
        (tmp_path / "train.py").write_text(
            f"import os, socket\nos.chdir({memory!r})\nassert not os.system('echo > new')\n"
            "socket.socket(socket.AF_UNIX).connect('socket')"
        )
        result = fix(tmp_path, "overlay")
        assert (result.returncode, os.listdir(memory)) == (0, ["socket"]), result.stderr


def run_trials(folder, level, code):
    start = "import os\nfrom gradsan.drivers.trial.runner import Runner\n"
    (folder / "trials.py").write_text(start + textwrap.dedent(code))
    return harness.plain("trials.py", cwd=folder, env=at(level))


@pytest.mark.parametrize("level", ["overlay", "landlock"])
def test_a_descriptor_that_gradsan_inherited_leads_nowhere(tmp_path, level):
    (tmp_path / "train.py").write_text("import os\nos.write(99, b'new')")
    code = """
        os.dup2(os.open("log", os.O_WRONLY | os.O_CREAT), 99)
        print(Runner("train.py", [], 200).run().ending)
    """
    result = run_trials(tmp_path, level, code)
    assert (result.stdout, (tmp_path / "log").read_text()) == ("finished\n", ""), result.stderr


def test_a_trial_that_cannot_be_confined_is_not_run(tmp_path):
    (tmp_path / "train.py").write_text("import os\nos.system('touch ran')")
    code = """
        from pathlib import Path
        from gradsan.drivers.trial.linux import landlock
        runner = Runner("train.py", [], 200)
        print(runner.level)
        for _ in range(16):  # As many layers as a process can have.
            landlock.enter(Path("/"))
        runner.run()
    """
    result = run_trials(tmp_path, "landlock", code)
    assert "a trial could not be confined, so it was not run" in result.stderr
    assert (result.stdout, (tmp_path / "ran").exists()) == ("landlock\n", False)


def test_a_daemon_ends_with_its_trial_and_other_children_do_not(tmp_path):
    (tmp_path / "train.py").write_text(
        "import subprocess\n"
        "subprocess.run('setsid sh -c \"sleep 300 & echo \\\\$!\"', shell=True, check=True)"
    )
    code = """
        import subprocess
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
            daemon = int(Runner("train.py", [], 200).run().output)
            print(os.path.exists(f"/proc/{daemon}"), other.poll())
    """
    result = run_trials(tmp_path, "diversion", code)
    assert result.stdout == "False None\n", result.stderr
