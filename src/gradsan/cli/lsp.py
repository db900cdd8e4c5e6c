"""`gradsan lsp`: a language server on standard input and output."""

import argparse
import signal

from gradsan.errors import GradsanError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--stdio", action="store_true", help="changes nothing; editors pass it")


def execute(options: argparse.Namespace) -> int:
    try:
        import pygls.lsp.server  # noqa: F401
    except ImportError:
        raise GradsanError(
            "the language server needs pygls 2 or later: pip install 'gradsan[lsp]'"
        ) from None
    from gradsan.lsp.server import serve

    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Or it would wait for a last line of input.
    return serve()
