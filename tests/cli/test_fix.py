"""What `gradsan fix` prints, when it refuses to write, and how it treats the user's files."""

import codecs
import contextlib
import os
import stat

import harness
import pytest

pytestmark = pytest.mark.slow

UNCLEARED = """
    for _ in range(8):
        loss = net(batch()).square().mean()
        loss.backward()
        opt.step()
"""
LOOP = """
    for _ in range(30):
        loss = net(batch()).square().mean()
        opt.zero_grad()
        loss.backward()
        opt.step()
"""
UNENFORCED = {"GRADSAN_CONFINEMENT": "diversion"}
LEAK = "\n    history = []" + LOOP + "        history.append(loss)\n"


def test_it_shows_the_diff_and_the_evidence_and_writes_only_when_asked(project):
    original = project.write(LEAK)
    result = project.fix()
    assert "-    history.append(loss)\n+    history.append(loss.detach())\n" in result.stdout
    assert "the losses are unchanged, in 30 backward passes" in result.stdout
    assert "after:  no findings; it ran to its end, 30 steps" in result.stdout
    assert result.stderr.startswith("gradsan: this runs train.py now, and again")
    assert "Nothing stops the network" in result.stderr
    assert (result.returncode, project.files()) == (0, {"train.py": original})


def test_a_second_time_changes_nothing(project):
    original = project.write(UNCLEARED)
    project.fix("--write")
    patched = project.script.read_bytes()
    result = project.fix("--write")
    assert "nothing to fix" in result.stdout
    assert (result.returncode, project.script.read_bytes()) == (0, patched) != (0, original)


def test_run_shows_the_same_edit_even_after_a_change_of_folder(project):
    project.write("    import os\n    os.mkdir('out')\n    os.chdir('out')" + UNCLEARED)
    fixed = project.fix()
    watched = harness.watched(project.folder)
    [finding] = watched.alarms
    assert fixed.stdout.startswith(finding["fix"]["diff"])
    assert "    +    opt.zero_grad()" in watched.stderr


def test_a_bug_behind_a_crash_is_repaired_with_it(project):
    project.write("""
        for _ in range(8):
            out = net(batch()).sigmoid()
            out += 1
            out.mean().backward()
            opt.step()
    """)
    result = project.fix("--write")
    assert "the patch repairs 2 findings" in result.stdout
    assert harness.watched(project.folder).findings == []


def test_truncation_is_said(project):
    project.write("""
        state = torch.zeros(6, 1)
        for _ in range(8):
            state = net(batch() + state)
            opt.zero_grad()
            state.square().mean().backward()
            opt.step()
    """)
    result = project.fix()
    assert "this truncates history" in result.stdout
    assert "retain_graph" not in result.stdout.partition("before:")[0]


def test_a_detach_that_starves_a_parameter_gives_way_to_the_next_candidate(project):
    project.write("""
        import numpy as np
        head = nn.Linear(4, 1)
        opt = torch.optim.SGD([*net.parameters(), *head.parameters()], lr=0.1)
        for _ in range(8):
            x = batch()
            extra = torch.tensor(np.abs(head(x).numpy()).mean())
            opt.zero_grad()
            (net(x).square().mean() + extra).backward()
            opt.step()
    """)
    result = project.fix("--write")
    assert "detach it first" in result.stderr
    assert "    extra = torch.abs(head(x)).mean()\n" in project.script.read_text()


def test_two_repairs_that_both_prove_out_are_shown_and_not_written(project):
    original = project.write(LOOP.replace(".mean()", " / 10"))
    result = project.fix("--write")
    assert "choice 1: take the mean" in result.stdout
    assert "choice 2: take the sum" in result.stdout
    assert (result.returncode, project.script.read_bytes()) == (1, original)


def test_a_patch_after_which_the_program_fails_is_not_written(project):
    original = project.write(LEAK + "    assert history[0].requires_grad\n")
    result = project.fix("--write")
    assert "the program then fails with AssertionError" in result.stdout
    assert "no proven patch" in result.stdout
    assert (result.returncode, project.script.read_bytes()) == (1, original)


def test_a_saving_that_changes_the_losses_is_not_written(project):
    original = project.write("""
        for _ in range(8):
            x = batch().requires_grad_()
            opt.zero_grad()
            (net(x).square().mean() * (2 if x.requires_grad else 1)).backward()
            opt.step()
    """)
    result = project.fix("--write")
    assert "it changes the first loss" in result.stdout
    assert project.script.read_bytes() == original


@pytest.mark.parametrize(("printed", "written"), [("x[0, :1]", False), ("time.time_ns()", True)])
def test_a_note_is_repaired_only_if_the_output_stays_the_same(project, printed, written):
    original = project.write(f"""
        import time
        for _ in range(8):
            x = batch().requires_grad_()
            opt.zero_grad()
            net(x).square().mean().backward()
            opt.step()
        print({printed})
    """)
    result = project.fix("--write")
    assert (result.returncode, project.script.read_bytes() != original) == (0, written)


def test_what_may_be_deliberate_is_left_alone(project):
    original = project.write("""
        for _ in range(8):
            w = net[0].weight
            (slope,) = torch.autograd.grad((batch() @ w.T).square().mean(), w)
            opt.zero_grad()
            (batch() @ (w - 0.1 * slope).T).square().mean().backward()
            opt.step()
    """)
    result = project.fix("--write")
    assert "it may be deliberate" in result.stdout
    assert (result.returncode, project.script.read_bytes()) == (0, original)


def test_a_project_of_several_files_that_reads_beside_itself(project):
    (project.folder / "nets").mkdir()
    (project.folder / "nets" / "scale.txt").write_text("2")
    module = project.folder / "nets" / "head.py"
    text = (
        '"""A head."""\nfrom pathlib import Path\n\n'
        'SCALE = float(Path(__file__).with_name("scale.txt").read_text())\n\n'
        "def update(p):\n    p -= 0.01 * SCALE * p.grad\n"
    )
    module.write_text(text)
    original = project.write("""
        import sys
        from nets.head import update
        for _ in range(int(sys.argv[2])):
            net.zero_grad()
            net(batch()).square().mean().backward()
            for p in net.parameters():
                update(p)
    """)
    assert harness.plain("train.py", "--write", "8", cwd=project.folder).returncode == 1  # Caches.
    before = project.files()
    assert "8 steps" in project.fix(arguments=["--write", "8"]).stdout
    assert project.files() == before
    project.fix("--write", arguments=["--steps", "8"])
    assert project.script.read_bytes() == original
    assert module.read_text() == text.replace("from pathlib", "import torch\nfrom pathlib").replace(
        "    p -=", "    with torch.no_grad():\n        p -="
    )


@pytest.mark.parametrize(
    ("start", "encoding"), [(codecs.BOM_UTF8, "utf-8"), (b"# coding: latin-1\r\n", "latin-1")]
)
def test_encoding_line_ends_tabs_and_mode_are_kept(project, start, encoding):
    def spelt(update):
        body = (
            "größe = torch.ones(4, requires_grad=True)\nfor _ in range(8):\n\tgröße.grad = None\n"
            f"\t(batch() @ größe).square().mean().backward()\n{update}"
        )
        text = project.program("").replace("    ", "\t") + body
        return start + text.replace("\n", "\r\n").encode(encoding)

    project.script.write_bytes(spelt("\tgröße = größe - 0.1 * größe.grad  # Süß.\n"))
    project.script.chmod(0o750)
    mode = stat.S_IMODE(project.script.stat().st_mode)
    result = project.fix("--write")
    expected = spelt("\twith torch.no_grad():\n\t\tgröße -= 0.1 * größe.grad  # Süß.\n")
    assert project.script.read_bytes() == expected, result.stdout
    assert stat.S_IMODE(project.script.stat().st_mode) == mode


def test_a_file_that_changed_meanwhile_is_refused(project):
    # Where nothing is enforced, a shell command can play the user's editor.
    project.write("    import os\n    os.system('echo pass >> train.py')" + UNCLEARED)
    result = harness.gradsan("fix", "--write", "train.py", cwd=project.folder, env=UNENFORCED)
    assert "train.py has changed since it was read" in result.stderr
    assert result.returncode == 2
    assert "zero_grad" not in project.script.read_text()


def test_writing_keeps_links_and_the_owner(project):
    project.write(UNCLEARED)
    second = project.folder / "second.py"
    second.hardlink_to(project.script)
    with contextlib.suppress(AttributeError, PermissionError):
        os.chown(second, 12, 34)
    before = second.stat()
    project.fix("--write")
    assert "zero_grad" in second.read_text()
    assert project.script.stat()[:6] == before[:6]  # Mode, inode, device, links, owner, group.


def test_if_one_file_cannot_be_written_none_is(tmp_path):
    for name in ("a.py", "b.py"):
        (tmp_path / name).write_text("old")
    code = """if True:
        import resource
        from gradsan.source.patches import Patch, write_all
        from gradsan.source.files import Source, read
        resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))
        texts = {"a.py": b"new", "b.py": b"new" * 100}
        write_all([Patch(read(name), Source(name, text)) for name, text in texts.items()])
    """
    pytest.importorskip("resource")
    assert "cannot write b.py: File too large" in harness.python("-Bc", code, cwd=tmp_path).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old", "old"]


def test_a_program_that_never_trains_is_not_called_sound(project):
    project.write("")
    assert "no backward pass was seen" in project.fix().stdout


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (None, [], "cannot read train.py"),
        ("def", [], "cannot parse train.py:1"),
        ("", ["--time-limit", "0"], "--time-limit must be a positive"),
        ("import missing", [], "no autograd bug was found, but train.py failed: ModuleNotFound"),
        ("import os\nos._exit(3)", [], "its process died"),
    ],
)
def test_bad_input(project, source, options, message):
    if source is not None:
        project.script.write_text(source)
    result = project.fix(*options)
    assert message in result.stderr
    assert result.returncode == 2
