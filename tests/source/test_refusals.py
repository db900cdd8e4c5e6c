"""What is said of a file that Python refuses."""

import json

import pytest

from gradsan.errors import GradsanError
from gradsan.source.files import Source


def refusal(text):
    with pytest.raises(GradsanError) as raised:
        _ = Source("a.py", text.encode()).tree
    return str(raised.value)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x = y.cuda(async=True)", "keyword since Python 3.7; for `.cuda()`"),
        ("\u00e4\u00e4 = y.cuda(0,\r\n  async = True)", "write `non_blocking=`"),
        ("if async: pass", "keyword since Python 3.7; rename it"),
        ("async = 1", "rename it"),
        ("print 'loss', x", "Python 2"),
        ("exec code in scope", "Python 2"),
        ("raise ValueError, 'no'", "`raise E(text)`"),
        ("x = `y`", "`repr(...)`"),
        ("x = a <> b", "`!=`"),
        ("x = 10L", "remove the `L`"),
        ("x = ur'a'", "`ur` is now `r`"),
        ("<<<<<<< HEAD\nx = 1\n=======\n", "merge conflict"),
        ("!pip install torch", "only in a notebook"),
    ],
)
def test_a_common_cause_is_named(text, cause):
    assert cause in refusal(text)


@pytest.mark.parametrize(
    "text", ["x = = 1  # async=True", "f('a <> b', 'print x', = 1)", "async with a b: pass"]
)
def test_no_cause_is_read_into_another_error(text):
    assert refusal(text) == "cannot parse a.py:1: invalid syntax"


def test_so_is_it_for_a_cell():
    cell = {"cell_type": "code", "source": "%matplotlib inline\nx = x.cuda(async=True)"}
    (message,) = Source("a.ipynb", json.dumps({"cells": [cell]}).encode()).skipped
    assert "a.ipynb:cell 1:2" in message
    assert "`non_blocking=`" in message
