"""`gradsan lsp`, through a real client. Most tests share one server, each with a folder in it."""

import json
import os
import select
import shutil
import signal
from pathlib import Path

import editing
import harness
import pytest
from lsprotocol import types
from pygls.uris import to_fs_path

GAN = """\
import torch
from torch import nn

G, D = nn.Linear(4, 4), nn.Linear(4, 1)
opt_g = torch.optim.SGD(G.parameters(), lr=0.1)
opt_d = torch.optim.SGD(D.parameters(), lr=0.1)
for step in range(10):
    fake = G(torch.randn(8, 4))
    opt_d.zero_grad()
    mood = "😀é"; d_loss = D(fake).mean()
    d_loss.backward()
    opt_d.step()
    opt_g.zero_grad()
    g_loss = -D(fake).mean()
    g_loss.backward()
    opt_g.step()
"""
MODEL = """\
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 1)

    def forward(self, x):
        return squash(self.layer(x))

def squash(h):
    h = h.sigmoid()
    h += 1
    return h
"""
TRAIN = """\
import torch
from model import Net

net = Net()
opt = torch.optim.SGD(net.parameters(), lr=0.1)
for step in range(10):
    opt.zero_grad()
    loss = net(torch.randn(8, 4)).mean()
    loss.backward()
    opt.step()
"""
OLD = """\
import torch
from torch.autograd import Variable
a = Variable(torch.ones(2))
b = Variable(torch.zeros(2))
"""
STALE, OVERWRITTEN = "stale-graph", "overwritten-value"
DETACH = "gradsan: add `.detach()` (unsafe)"
IGNORE = "gradsan: ignore stale-graph on this line"
MEND = "h += 1", "h = h + 1"
on_linux = pytest.mark.skipif(
    not os.path.exists("/proc/thread-self/children"), reason="lists processes as Linux does"
)


@pytest.fixture(scope="module")
def shared():
    with editing.started() as editor:
        yield editor


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "my wörk 100%").mkdir()
    return folder


@pytest.fixture
def editor(shared, folder):
    yield shared
    for uri in list(shared.texts):
        shared.close(uri)
    shared.folders(removed=[folder])
    assert shared.client.messages == []


@pytest.fixture
def gan(editor, folder):
    uri = editor.open((folder / "gan.py").as_uri(), GAN)
    editor.shows(uri, STALE)
    return uri


@pytest.fixture
def model(editor, folder):
    """Neither file is open, and the bug shows only in the walk of the other one."""
    (folder / "model.py").write_text(MODEL)
    (folder / "train.py").write_text(TRAIN)
    editor.folders([folder])
    editor.shows(uri := (folder / "model.py").as_uri(), OVERWRITTEN)
    return uri


def applied(editor, action):
    [change] = action.edit.document_changes
    uri = change.text_document.uri
    assert change.text_document.version == editor.versions[uri]
    return editor.edited(editor.texts[uri], change.edits)


def test_a_diagnostic_has_its_place_its_related_places_and_its_page(editor, gan):
    [found] = editor.shows(gan, STALE)
    assert (found.severity, found.source) == (types.DiagnosticSeverity.Error, "gradsan")
    assert (found.range.start.line, editor.under(GAN, found.range)) == (9, "D(fake)")
    assert "help: use `fake.detach()`" in found.message
    places = [each.location for each in found.related_information]
    assert [(place.uri, editor.under(GAN, place.range)) for place in places] == [
        (gan, "d_loss.backward()"),
        (gan, "g_loss.backward()"),
    ]
    page = Path(to_fs_path(found.code_description.href))
    assert page.read_text("utf-8").startswith("# stale-graph")


def test_it_follows_the_typing(editor, gan):
    editor.type(gan, "import torch", "# \f \u2028 😀\nimport torch")
    editor.type(gan, "D(fake)", "D(fake.detach())")
    editor.shows(gan)
    editor.type(gan, ".detach()", "")
    assert editor.shows(gan, STALE)[0].range.start.line == 10
    editor.close(gan)
    editor.shows(gan)


def test_half_a_statement_changes_nothing_until_it_is_saved(editor, gan):
    before = editor.shows(gan, STALE)
    editor.type(gan, "G, D =", "x = (\nG, D =")
    assert editor.actions(gan) == {}
    assert editor.client.diagnostics[gan] is before
    editor.save(gan)
    assert "cannot parse" in editor.shows(gan, None)[0].message
    editor.type(gan, "x = (", "x = ()")
    assert editor.shows(gan, STALE)[0].range.start.line == 10


def test_an_unsafe_fix_is_marked_and_fits_the_text_just_typed(editor, gan):
    editor.type(gan, "mood", "pass\n    temper")
    actions = editor.actions(gan)
    assert list(actions) == [DETACH, IGNORE]
    fix = actions[DETACH]
    assert applied(editor, fix) == editor.texts[gan].replace("D(fake)", "D(fake.detach())", 1)
    annotation = fix.edit.change_annotations[fix.edit.document_changes[0].edits[0].annotation_id]
    assert (fix.is_preferred, annotation.needs_confirmation) == (False, True)
    assert editor.actions(gan, span=types.Range(types.Position(0, 0), types.Position(0, 0))) == {}


def test_safe_fixes_are_preferred_and_alone_in_fix_all(editor, folder):
    uri = editor.open((folder / "old.py").as_uri(), OLD + GAN)
    quick = editor.actions(uri, "quickfix").values()
    [safe] = [action for action in quick if action.is_preferred][:1]
    assert ("unsafe" in safe.title, safe.edit.change_annotations) == (False, None)
    [everything] = editor.actions(uri, "source.fixAll").values()
    mended = OLD.replace("= Variable(", "= ").replace("))", ")")
    assert applied(editor, everything) == mended + GAN


@pytest.mark.parametrize(
    ("ending", "wanted"),
    [
        (".mean() ", ".mean()  # gradsan: ignore[stale-graph]"),
        (".mean()  # why", ".mean()  # why  # gradsan: ignore[stale-graph]"),
        (
            ".mean()  # gradsan: ignore[nan-grad]",
            ".mean()  # gradsan: ignore[stale-graph, nan-grad]",
        ),
        (" \\\n.mean()", None),
        ('.mean(); text = """\n"""', None),
    ],
)
def test_the_ignore_comment(editor, gan, ending, wanted):
    editor.type(gan, ".mean()", ending)
    action = editor.actions(gan).get(IGNORE)
    assert (action and applied(editor, action)) == (wanted and GAN.replace(".mean()", wanted, 1))
    if action:
        editor.type(gan, ending, wanted)
        editor.shows(gan)


def test_a_declared_encoding_keeps_the_columns(editor, folder):
    text = "# coding: latin-1\n" + GAN.replace("😀", "ü")
    [found] = editor.shows(editor.open((folder / "gan.py").as_uri(), text), STALE)
    assert editor.under(text, found.range) == "D(fake)"


def test_a_bug_that_only_a_closed_script_shows(editor, folder, model):
    [found] = editor.shows(model, OVERWRITTEN)
    assert editor.under(MODEL, found.range) == "h += 1"
    train = folder / "train.py"
    assert train.as_uri() in [each.location.uri for each in found.related_information]
    editor.open(model, MODEL)
    editor.type(model, *MEND)
    editor.shows(model)
    editor.close(model)  # Unsaved, so the file on disk stands again.
    editor.shows(model, OVERWRITTEN)
    editor.open(train.as_uri(), TRAIN)
    editor.type(train.as_uri(), "net(torch.randn(8, 4))", "net.layer(torch.randn(8, 4))")
    editor.shows(model)


def test_two_walks_give_one_finding_that_does_not_blink(editor, folder, model):
    (folder / "tune.py").write_text(TRAIN + GAN, "utf-8")
    editor.on_disk(folder / "tune.py", "Created")
    editor.shows((folder / "tune.py").as_uri(), STALE)
    editor.open(model, MODEL)
    editor.actions(model)
    editor.type(model, "import torch", "\nimport torch")
    del editor.client.diagnostics[model]
    assert "gradsan: write out of place (unsafe)" in editor.actions(model)
    assert [each.range.start.line for each in editor.client.diagnostics[model]] == [14]


def test_a_change_refreshes_those_that_import_the_file(editor, folder):
    (folder / "parts.py").write_text("def given(x):\n    return x.detach()\n")
    text = "from parts import given\n" + GAN.replace("D(fake)", "D(given(fake))", 1)
    script = editor.open((folder / "gan.py").as_uri(), text)
    editor.shows(script)
    parts = editor.open((folder / "parts.py").as_uri(), (folder / "parts.py").read_text())
    editor.type(parts, ".detach()", "")
    editor.shows(script, STALE)


def test_a_caller_elsewhere_has_the_last_word_on_a_loop(editor, folder):
    loop = "def fit(model, x, opt):\n    for _ in range(9):\n        model(x).sum().backward()\n"
    (folder / "engine.py").write_text(loop := loop + "        opt.step()\n")
    engine = editor.open((folder / "engine.py").as_uri(), loop)
    editor.shows(engine, "uncleared-grad")
    script = "import torch, engine\nm = torch.nn.Linear(1, 1)\nclass Own:\n    def step(self):\n"
    script += "        m.zero_grad()\nengine.fit(m, torch.ones(1), Own())\n"
    editor.open((folder / "own.py").as_uri(), script)
    editor.shows(engine)


def test_files_that_change_come_and_go_on_disk(editor, folder, model):
    patterns = [each["globPattern"] for each in editor.registered[0].register_options["watchers"]]
    assert {"**/*.py", "**/pyproject.toml"} <= set(patterns)
    file = folder / "model.py"
    file.write_text(MODEL.replace(*MEND))
    editor.on_disk(file, "Changed")
    editor.shows(model)
    file.write_text(MODEL)
    editor.on_disk(file, "Changed")
    editor.shows(model, OVERWRITTEN)
    file.unlink()
    editor.on_disk(file, "Deleted")
    editor.shows(model)
    file.write_text(MODEL)
    editor.on_disk(file, "Created")
    editor.shows(model, OVERWRITTEN)
    shutil.rmtree(folder)
    editor.on_disk(folder, "Deleted")
    editor.shows(model)


def test_no_fix_for_a_file_that_changed_unannounced(editor, folder):
    maker = "from torch import nn\ndef relu():\n    return nn.ReLU(inplace=True)\n"
    (folder / "layers.py").write_text(maker)
    text = "import torch\nfrom layers import relu\nw = torch.ones(2, requires_grad=True)\n"
    uri = editor.open((folder / "a.py").as_uri(), text + "act = relu()\nact((w * 2).chunk(2)[0])\n")
    [change] = next(iter(editor.actions(uri).values())).edit.document_changes
    assert (change.text_document.uri, change.text_document.version) == (
        (folder / "layers.py").as_uri(),
        None,
    )
    for text in ("\n" + maker, "\n\n" + maker):  # The survey after the opening may see one.
        (folder / "layers.py").write_text(text)
        for action in editor.actions(uri).values():
            [change] = action.edit.document_changes
            if change.text_document.uri != uri:
                assert editor.under(text, change.edits[0].range) == "inplace=True"


def test_settings(editor, folder, gan):
    def written(line):
        (folder / "pyproject.toml").write_text(f"[tool.gradsan]\n{line}\n")
        editor.on_disk(folder / "pyproject.toml", "Changed")

    written('ignore = ["stale-graph"]')
    editor.shows(gan)
    written('ignore = ["stale-grape"]')
    assert "did you mean 'stale-graph'?" in editor.shows(gan, None)[0].message
    written('exclude = ["gan.py"]')
    editor.shows(gan)
    (folder / "pyproject.toml").unlink()
    editor.save(gan)  # As in an editor that watches no files.
    editor.shows(gan, STALE)


def test_an_untitled_buffer_imports_from_the_workspace(editor, folder):
    (folder / "model.py").write_text(MODEL)
    editor.folders([folder])
    uri = editor.open("untitled:Untitled-1", TRAIN + GAN)
    editor.shows(uri, STALE)
    [found] = editor.shows(model := (folder / "model.py").as_uri(), OVERWRITTEN)
    assert uri in [each.location.uri for each in found.related_information]
    editor.close(uri)
    editor.shows(model)


def test_a_workspace_behind_a_link(editor, folder, tmp_path):
    (folder / "gan.py").write_text(GAN, "utf-8")
    (link := tmp_path / "link").symlink_to(folder)
    editor.folders([link])
    editor.shows((link / "gan.py").as_uri(), STALE)
    editor.folders(removed=[link])
    editor.shows((link / "gan.py").as_uri())


def test_a_notebook(editor, folder):
    uri, client = (folder / "fit.ipynb").as_uri(), editor.client
    setup, loop = GAN.split("for step")
    texts = ["# A GAN (", "%matplotlib inline\n!ls\n" + setup, "%%time\nfor step" + loop, "pass"]
    names = [f"vscode-notebook-cell:{uri.removeprefix('file://')}#c{n}" for n in range(4)]
    kinds = [types.NotebookCellKind.Markup, *[types.NotebookCellKind.Code] * 3]
    cells = list(map(types.NotebookCell, kinds, names))
    items = list(map(editor.item, names, texts, ["markdown", *["python"] * 3]))

    def changed(**how):
        event = types.NotebookDocumentChangeEvent(cells=types.NotebookDocumentCellChanges(**how))
        client.notebook_document_did_change(
            types.DidChangeNotebookDocumentParams(
                types.VersionedNotebookDocumentIdentifier(2, uri), event
            )
        )

    def typed(*change):
        changed(text_content=[types.NotebookDocumentCellContentChanges(*editor.change(*change))])

    notebook = types.NotebookDocument(uri, "jupyter-notebook", 1, cells)
    client.notebook_document_did_open(types.DidOpenNotebookDocumentParams(notebook, items))
    [found] = editor.shows(names[2], STALE)
    assert editor.under(texts[2], found.range) == "D(fake)"
    assert {each.location.uri for each in found.related_information} == {names[2]}

    typed(names[3], "pass", "print(")
    assert editor.actions(names[2]) == {}
    assert not client.diagnostics[names[1]]
    typed(names[2], "%%time\n", "")  # The user moves on, and leaves that cell as it is.
    assert "cell 4" in editor.shows(names[1], None)[0].message

    gone = types.NotebookCellArrayChange(0, 1)
    changed(structure=types.NotebookDocumentCellChangeStructure(gone))
    assert "D(fake.detach())" in applied(editor, editor.actions(names[2])[DETACH])
    assert "cell 3" in editor.shows(names[1], None)[0].message

    closed = list(map(types.TextDocumentIdentifier, names))
    client.notebook_document_did_close(
        types.DidCloseNotebookDocumentParams(types.NotebookDocumentIdentifier(uri), closed)
    )
    editor.shows(names[2])


def test_a_closed_notebook_has_the_cell_in_the_message(editor, folder):
    cells = [{"cell_type": "markdown", "source": ""}, {"cell_type": "code", "source": GAN}]
    (folder / "fit.ipynb").write_text(json.dumps({"cells": cells}))
    editor.folders([folder])
    [found] = editor.shows((folder / "fit.ipynb").as_uri(), STALE)
    assert found.message.startswith("cell 2, line 10: ")


def test_a_plain_client_with_utf8_and_crlf_to_a_clean_exit(folder, monkeypatch, capfd):
    text = GAN.replace("\n", "\r\n")
    (folder / "other.py").write_text(GAN, "utf-8")
    (folder / "pickle.py").write_text("raise SystemExit('the code of the user was run')")
    monkeypatch.chdir(folder)
    general = types.GeneralClientCapabilities(position_encodings=["utf-8"])
    with editing.started(types.ClientCapabilities(general=general), folder, ["-P"]) as editor:
        editor.shows((folder / "other.py").as_uri(), STALE)
        uri = editor.open((folder / "gan.py").as_uri(), text)
        assert editor.under(text, editor.shows(uri, STALE)[0].range) == "D(fake)"
        editor.type(uri, "D(fake)", "D(fake.detach())")
        editor.shows(uri)
        editor.type(uri, ".detach()", "")
        editor.shows(uri, STALE)
        editor.type(uri, "    opt_g.zero_grad()\r\n", "")
        editor.type(uri, text[text.index("    opt_d.zero") : text.index("    opt_g.zero")], "")
        editor.shows(uri, "uncleared-grad")
        [fix] = [a for title, a in editor.actions(uri).items() if "zero_grad" in title]
        after = editor.edited(editor.texts[uri], fix.edit.changes[uri])
        assert "opt_g.zero_grad()\r\n" in after
    assert (editor.process.returncode, editor.registered) == (0, [])
    assert capfd.readouterr().err == ""


@on_linux
def test_no_process_loads_torch(editor, gan):
    for pid in (editor.process.pid, *editor.workers()):
        assert "libtorch" not in Path(f"/proc/{pid}/maps").read_text()


@on_linux
def test_no_worker_outlives_a_server_that_is_killed(folder):
    with editing.started() as editor:
        editor.shows(editor.open((folder / "gan.py").as_uri(), GAN), STALE)
        ends = list(map(os.pidfd_open, editor.workers()))
        editor.process.kill()
        editor.run(editor.process.wait())
        assert [bool(select.select([end], [], [], harness.TIME_LIMIT)[0]) for end in ends] == [1, 1]


@on_linux
def test_a_worker_that_dies_is_replaced(editor, gan):
    workers = editor.workers()
    assert len(workers) == 2
    for worker in workers:
        os.kill(worker, signal.SIGKILL)
    editor.type(gan, "D(fake)", "D(fake.detach())")
    editor.shows(gan)
    editor.type(gan, ".detach()", "")
    editor.shows(gan, STALE)


def test_without_the_extra_it_says_what_to_install():
    hidden = "import sys; sys.modules['pygls'] = None; from gradsan.cli import main"
    result = harness.python("-c", f"{hidden}; sys.exit(main(['lsp']))")
    assert (result.returncode, result.stdout) == (2, "")
    assert "pip install 'gradsan[lsp]'" in result.stderr
