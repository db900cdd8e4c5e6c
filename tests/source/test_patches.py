import json
import os
import stat

import nbformat
import pytest

from gradsan.errors import GradsanError
from gradsan.findings.model import Edit
from gradsan.source.files import Source, read
from gradsan.source.patches import overlap, patch

BEFORE = "# caf\u00e9\nif x:\n\t\u00e9 = f(\u00e9)  # why\n\x0c\nprint(1)"
AFTER = "# caf\u00e9\nif x:\n\t\u00e9 = g(\n\t\t\u00e9)  # why\n\x0c\nprint(1)"


def rewrite_call(source):
    call = source.tree.body[-2].body[0].value
    assert source.segment(call) == "f(\u00e9)"
    return patch(source, [source.replacing(call, "g(\n\t\t\u00e9)")])


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("encoding", "head"), [("utf-8", ""), ("utf-8-sig", ""), ("latin-1", "# coding: latin-1\n")]
)
def test_only_the_edited_bytes_change(tmp_path, encoding, head, end):
    path = tmp_path / "tr\u00e4in.py"
    path.write_bytes((head + BEFORE).replace("\n", end).encode(encoding))
    path.chmod(0o750)
    mode = stat.S_IMODE(path.stat().st_mode)
    change = rewrite_call(read(path))
    for _ in range(2):
        change.write()
        assert path.read_bytes() == (head + AFTER).replace("\n", end).encode(encoding)
    assert stat.S_IMODE(path.stat().st_mode) == mode
    assert os.listdir(tmp_path) == [path.name]


@pytest.mark.parametrize("as_lines", [True, False])
@pytest.mark.parametrize(
    "layout",
    [{"indent": 1, "ensure_ascii": False}, {"indent": "\t"}, {"separators": (",", ":")}, {}],
)
def test_a_notebook_keeps_its_layout_and_outputs(layout, as_lines):
    def notebook(code):
        output = {"output_type": "stream", "name": "stdout", "text": ['"source": [\u00e9']}
        cell = {"cell_type": "code", "metadata": {}, "execution_count": 1, "outputs": [output]}
        source = [line + "\n" for line in code.split("\n")] if as_lines else code
        cells = [
            {"cell_type": "markdown", "metadata": {}, "source": "# Title"},
            {**cell, "source": ["%matplotlib inline\n", "x = 1"]},
            {**cell, "source": source},
        ]
        whole = {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}
        return json.dumps(whole, **layout).replace("\n", "\r\n").encode()

    change = rewrite_call(Source("a.ipynb", notebook(BEFORE)))
    assert change.after.data == notebook(AFTER)
    assert change.diff.startswith("--- a.ipynb:cell 3\n+++ a.ipynb:cell 3\n")
    nbformat.validate(nbformat.reads(change.after.text, 4))


def test_a_file_that_changed_meanwhile_is_left_alone(tmp_path):
    path = tmp_path / "a.py"
    path.write_text(BEFORE, encoding="utf-8")
    change = rewrite_call(read(path))
    path.write_text("newer = 1")
    with pytest.raises(GradsanError, match="has changed since it was read"):
        change.write()
    assert path.read_text() == "newer = 1"


def test_diff():
    change = patch(Source("a.py", b"a\nb"), [Edit("a.py", 3, 1, 3, 1, "c\n")])
    assert change.diff == (
        "--- a.py\n+++ a.py\n@@ -1,2 +1,3 @@\n a\n-b\n\\ No newline at end of file\n+b\n+c\n"
    )


def test_equal_edits_count_once_and_insertions_keep_their_order():
    first, second = (Edit("a.py", 1, 1, 1, 1, f"{name}\n") for name in "yx")
    assert not overlap(first, second)
    assert patch(Source("a.py", b"z\n"), [first, second, first]).after.data == b"y\nx\nz\n"


@pytest.mark.parametrize(
    ("edits", "complaint"),
    [
        ([(1, 1, 1, 3, "a"), (1, 2, 1, 4, "b")], "overlap"),
        ([(9, 1, 9, 1, "a")], "no line 9"),
        ([(1, 1, 1, 30, "a")], "column 30"),
        ([(1, 1, 1, 1, "(")], "cannot parse"),
        ([(1, 1, 1, 1, "\u4e2d")], "can't encode"),
        ([(1, 1, 1, 1, "a", 2)], "no code cell 2"),
    ],
)
def test_bad_edits_are_refused(edits, complaint):
    with pytest.raises(GradsanError, match=complaint):
        patch(Source("a.py", b"# coding: ascii\n"), [Edit("a.py", *edit) for edit in edits])
