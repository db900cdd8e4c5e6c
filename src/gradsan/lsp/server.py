"""The protocol: what the editor says goes to the checker, and what that finds goes back."""

import asyncio
import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.workspace import TextDocument

from gradsan import __version__
from gradsan.drivers.checking.joining import joined
from gradsan.errors import GradsanError
from gradsan.findings.model import Finding
from gradsan.lsp import diagnostics, documents
from gradsan.lsp.actions import FIX_ALL, QUICK_FIX, Actions
from gradsan.lsp.checker import Checker
from gradsan.lsp.jobs import SETTINGS, Walk
from gradsan.lsp.places import Places
from gradsan.source.files import read, split_lines

_WATCHERS = [
    *(
        types.FileSystemWatcher(f"**/{name}")
        for name in ("*.py", "*.ipynb", SETTINGS, ".gitignore")
    ),
    # A folder that is moved or deleted makes one event, for itself.
    types.FileSystemWatcher("**/*", types.WatchKind.Create | types.WatchKind.Delete),
]
# With no filter on cells, so that Markdown cells are there to be counted.
_NOTEBOOKS = types.NotebookDocumentSyncOptions(
    [types.NotebookDocumentFilterWithNotebook("jupyter-notebook")], save=True
)


def serve() -> int:
    """Until the editor says `exit` or goes away. The status is 0 if it said `shutdown` first."""
    # pygls applies changes by `str.splitlines`, and loses its place after a form feed or U+2028.
    TextDocument.lines = property(lambda self: split_lines(self.source))  # type: ignore[assignment,method-assign]
    server = Server()
    server.start_io()
    return 0 if server.was_shut_down else 1


class Server(LanguageServer):
    def __init__(self) -> None:
        super().__init__("gradsan", __version__, notebook_document_sync=_NOTEBOOKS)
        self.was_shut_down = False
        self._checker = Checker(self._publish, self._complain)
        self._paths: dict[str, str] = {}  # Of the open documents, by URI.
        self._sent: dict[str, dict[str, types.PublishDiagnosticsParams]] = {}  # By path and URI.
        handlers: dict[str, Callable[[Any], None]] = {
            types.INITIALIZED: self._begin,
            types.SHUTDOWN: self._end,
            types.TEXT_DOCUMENT_DID_OPEN: self._put,
            types.TEXT_DOCUMENT_DID_SAVE: self._put,
            types.TEXT_DOCUMENT_DID_CHANGE: self._type,
            types.TEXT_DOCUMENT_DID_CLOSE: self._close,
            types.NOTEBOOK_DOCUMENT_DID_OPEN: self._put,
            types.NOTEBOOK_DOCUMENT_DID_SAVE: self._put,
            types.NOTEBOOK_DOCUMENT_DID_CHANGE: self._type,
            types.NOTEBOOK_DOCUMENT_DID_CLOSE: self._close,
            types.WORKSPACE_DID_CHANGE_WATCHED_FILES: self._survey,
            types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS: self._survey,
        }
        for method, handler in handlers.items():  # pygls marks its handlers, so takes no methods.
            self.feature(method)(lambda params, handler=handler: handler(params))

        @self.feature(
            types.TEXT_DOCUMENT_CODE_ACTION, types.CodeActionOptions([QUICK_FIX, FIX_ALL])
        )
        async def offer(params: types.CodeActionParams) -> list[types.CodeAction]:
            return await self._offer(params)

    def _begin(self, _: object) -> None:
        if (root := self.workspace.root_uri) and not self.workspace.folders:
            self.workspace.add_folder(types.WorkspaceFolder(root, ""))
        self._running = asyncio.create_task(self._checker.run())
        self._running.add_done_callback(self._stopped)
        self._survey()
        if self._client.did_change_watched_files and (
            self._client.did_change_watched_files.dynamic_registration
        ):
            method = types.WORKSPACE_DID_CHANGE_WATCHED_FILES
            options = types.DidChangeWatchedFilesRegistrationOptions(_WATCHERS)
            self.client_register_capability(
                types.RegistrationParams([types.Registration("files", method, options)])
            )

    def _end(self, _: object) -> None:
        self.was_shut_down = True

    def _stopped(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled():
            text = f"gradsan has stopped checking, because of a bug in it: {task.exception()!r}"
            self.window_show_message(types.ShowMessageParams(types.MessageType.Error, text))
            task.result()  # For the traceback, in the editor's log.

    def _complain(self, text: str) -> None:
        self.window_log_message(types.LogMessageParams(types.MessageType.Warning, text))

    @property
    def _client(self) -> types.WorkspaceClientCapabilities:
        return self.client_capabilities.workspace or types.WorkspaceClientCapabilities()

    def _document(self, params: Any) -> documents.Document:
        """An open document keeps its path, whatever becomes of the links and folders around it."""
        uri, is_notebook = _subject(params)
        if uri not in self._paths:
            self._paths[uri] = documents.path_of(self.workspace, uri, is_notebook)
        read = documents.notebook if is_notebook else documents.script
        return read(self.workspace, uri, self._paths[uri])

    def _put(self, params: object) -> None:
        self._checker.put(self._document(params))
        self._survey()  # Not every editor watches files.

    def _type(self, params: object) -> None:
        self._checker.put(self._document(params), typed=True)

    def _close(self, params: object) -> None:
        if path := self._paths.pop(_subject(params)[0], None):
            self._checker.close(path)

    def _survey(self, _: object = None) -> None:
        self._checker.survey(documents.roots(self.workspace))

    def _places(self, walks: Iterable[Walk]) -> Places:
        texts = {path: text for walk in walks for path, text in walk.texts.items()}
        return Places(self.workspace, self._checker.ledger.open, texts)

    def _publish(self, path: str) -> None:
        ledger = self._checker.ledger
        walks, document = ledger.reading(path), ledger.open.get(path)
        places = self._places(walks)
        versions = {part.uri: part.version for part in document.parts.values()} if document else {}
        found: dict[str, list[types.Diagnostic]] = {uri: [] for uri in versions}
        each_found = ((each, walk.grounds) for walk in walks for each in walk.findings[path])
        for finding in joined(each_found, ledger.grounds(path)):
            uri = places.locate(finding.cause).uri
            found.setdefault(uri, []).append(diagnostics.of_finding(finding, places))
        if versions and path in ledger.walks:
            found[next(iter(versions))] += map(diagnostics.of_gap, ledger.walks[path].gaps)
        before = self._sent.pop(path, {})
        self._sent[path] = {
            uri: types.PublishDiagnosticsParams(uri, each, versions.get(uri))
            for uri, each in found.items()
        }
        # These go first: two spellings of a URI may be one to the editor.
        for uri in before.keys() - found.keys():
            self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, []))
        for uri, params in self._sent[path].items():
            if params != before.get(uri):
                self.text_document_publish_diagnostics(params)

    async def _offer(self, params: types.CodeActionParams) -> list[types.CodeAction]:
        uri, checker = params.text_document.uri, self._checker
        notebook = self.workspace.get_notebook_document(cell_uri=uri)
        path = self._paths.get(notebook.uri if notebook else uri, "")
        await checker.caught_up(path)
        if path not in checker.latest or not checker.is_checked(path):
            return []
        walks = checker.ledger.reading(path)
        places = self._places(walks)
        fresh = ((self._fresh(f, w), w.grounds) for w in walks for f in w.findings[path])
        findings = joined(fresh, checker.ledger.grounds(path))
        findings = [f for f in findings if (part := places.part(f.cause)) and part.uri == uri]
        client = self._client.workspace_edit or types.WorkspaceEditClientCapabilities()
        actions, offered = Actions(places, client), list[types.CodeAction]()
        if _asks_for(params, QUICK_FIX.value):
            for finding in findings:
                at = places.locate(finding.cause).range
                if (
                    at.start.line <= params.range.end.line
                    and params.range.start.line <= at.end.line
                ):
                    offered += actions.quick_fixes(finding, checker.latest[path].source)
        if _asks_for(params, FIX_ALL):
            offered += actions.fix_all(findings)
        return offered

    def _fresh(self, finding: Finding, walk: Walk) -> Finding:
        """Without its fix, unless each file that it edits is still as the walk read it."""
        for path in {edit.path for edit in finding.fix.edits} if finding.fix else ():
            try:
                now = (self._checker.latest.get(os.path.realpath(path)) or read(path)).cells
            except GradsanError:
                now = None
            if now != walk.texts[path]:
                return replace(finding, fix=None)
        return finding


def _subject(params: Any) -> tuple[str, bool]:
    """The URI that a notification is about, and whether it is a notebook's."""
    notebook = getattr(params, "notebook_document", None)
    return (notebook or params.text_document).uri, notebook is not None


def _asks_for(params: types.CodeActionParams, kind: str) -> bool:
    only = params.context.only
    return not only or any(not each or f"{kind}.".startswith(each + ".") for each in only)
