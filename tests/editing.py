"""An editor for the tests: pytest-lsp's client on a real `gradsan lsp`, driven without `await`."""

import asyncio
import re
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest_lsp
from forking import TIME_LIMIT
from lsprotocol import types

CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}
FULL = types.ClientCapabilities(
    workspace=types.WorkspaceClientCapabilities(
        workspace_folders=True,
        did_change_watched_files=types.DidChangeWatchedFilesClientCapabilities(True),
        workspace_edit=types.WorkspaceEditClientCapabilities(
            document_changes=True,
            change_annotation_support=types.ChangeAnnotationsSupportOptions(),
        ),
    ),
    notebook_document=types.NotebookDocumentClientCapabilities(
        types.NotebookDocumentSyncClientCapabilities()
    ),
)


@contextmanager
def started(capabilities=FULL, root=None, options=()):
    with asyncio.Runner() as runner:
        editor = Editor(runner.run, capabilities, root, options)
        try:
            yield editor
        finally:
            if editor.process.returncode is None:
                editor.run(editor.client.shutdown_session())
            editor.run(editor.client.stop())


class Editor:
    def __init__(self, run, capabilities, root, options):
        self.run = lambda coroutine: run(asyncio.wait_for(coroutine, TIME_LIMIT))
        self.texts, self.versions, self.registered = {}, {}, []
        self.client = client = pytest_lsp.make_test_lsp_client()
        client.feature(types.CLIENT_REGISTER_CAPABILITY)(
            lambda params: self.registered.extend(params.registrations)
        )
        self.run(client.start_io(sys.executable, *options, "-m", "gradsan", "lsp", "--stdio"))
        self.process = client._server
        hello = types.InitializeParams(capabilities, root_uri=root and root.as_uri())
        self.server = self.run(client.initialize_session(hello)).capabilities

    def workers(self):
        pid = self.process.pid
        return list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))

    def folders(self, added=(), removed=()):
        lists = ([types.WorkspaceFolder(p.as_uri(), "") for p in each] for each in (added, removed))
        event = types.WorkspaceFoldersChangeEvent(*lists)
        self.client.workspace_did_change_workspace_folders(
            types.DidChangeWorkspaceFoldersParams(event)
        )

    def item(self, uri, text, language="python"):
        self.texts[uri], self.versions[uri] = text, 1
        return types.TextDocumentItem(uri, language, 1, text)

    def open(self, uri, text):
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(self.item(uri, text)))
        return uri

    def close(self, uri):
        del self.texts[uri]
        params = types.DidCloseTextDocumentParams(types.TextDocumentIdentifier(uri))
        self.client.text_document_did_close(params)

    def save(self, uri):
        params = types.DidSaveTextDocumentParams(types.TextDocumentIdentifier(uri))
        self.client.text_document_did_save(params)

    def change(self, uri, old, new):
        """The document's next version, and the changes that make it."""
        text = self.texts[uri]
        start = text.index(old)
        span = types.Range(self._position(text[:start]), self._position(text[:start] + old))
        self.texts[uri] = text.replace(old, new, 1)
        self.versions[uri] += 1
        document = types.VersionedTextDocumentIdentifier(self.versions[uri], uri)
        return document, [types.TextDocumentContentChangePartial(span, new)]

    def type(self, uri, old, new):
        params = types.DidChangeTextDocumentParams(*self.change(uri, old, new))
        self.client.text_document_did_change(params)

    def on_disk(self, path, kind):
        event = types.FileEvent(path.as_uri(), types.FileChangeType[kind])
        self.client.workspace_did_change_watched_files(types.DidChangeWatchedFilesParams([event]))

    def shows(self, uri, *rules):
        """Waits for the diagnostics to be of these rules. None is for what was not checked."""

        def now():
            found = self.client.diagnostics.get(uri)
            return None if found is None else tuple(each.code for each in found)

        async def wait():
            while now() != rules:
                await asyncio.sleep(0.005)

        try:
            self.run(wait())
        except TimeoutError:
            raise AssertionError(f"{uri} has {self.client.diagnostics.get(uri)}") from None
        return self.client.diagnostics[uri]

    def actions(self, uri, *only, span=None):
        """By title. The server answers once it has taken in what was typed."""
        span = span or types.Range(types.Position(0, 0), types.Position(999, 0))
        context = types.CodeActionContext([], list(only) or None)
        params = types.CodeActionParams(types.TextDocumentIdentifier(uri), span, context)
        return {a.title: a for a in self.run(self.client.text_document_code_action_async(params))}

    def under(self, text, span):
        return text[self._offset(text, span.start) : self._offset(text, span.end)]

    def edited(self, text, edits):
        for edit in sorted(edits, key=lambda edit: edit.range.start, reverse=True):
            start, end = self._offset(text, edit.range.start), self._offset(text, edit.range.end)
            text = text[:start] + edit.new_text + text[end:]
        return text

    def _position(self, before):
        codec, width = CODECS[self.server.position_encoding]
        lines = before.split("\n")
        return types.Position(len(lines) - 1, len(lines[-1].encode(codec)) // width)

    def _offset(self, text, position):
        codec, width = CODECS[self.server.position_encoding]
        lines = re.split("(?<=\n)", text)
        before = lines[position.line].encode(codec)[: position.character * width].decode(codec)
        return sum(map(len, lines[: position.line])) + len(before)
