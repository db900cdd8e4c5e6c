"""The command line. Each command is a module with `configure(parser)` and `execute(options)`."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from gradsan import __version__
from gradsan.errors import GradsanError

# A command's module is imported only when it is used, so that `run` loads nothing it doesn't need.
_COMMANDS = {
    "run": "run a program and name the lines that cause its autograd bugs",
    "why": "run a short trial, and say why some parameters train or do not",
    "check": "find autograd bugs in source files and notebooks without running them",
    "lsp": "serve the findings of `check` to an editor, on standard input and output",
    "fix": "patch a program's autograd bugs, and prove the patch by running it",
    "report": "show, merge or convert saved reports",
    "explain": "explain a rule, a symptom, or an error message of PyTorch's",
}
_LOCAL_RANK = ("--local-rank=", "--local_rank=")


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    # `torch.distributed.launch` takes gradsan for the script, and puts this before its arguments.
    from_launcher = []
    if arguments[1:2] == ["run"] and arguments[0].startswith(_LOCAL_RANK):
        from_launcher.append(arguments.pop(0))
    parser = argparse.ArgumentParser(
        prog="gradsan", description="A sanitizer for PyTorch's autograd.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=f"gradsan {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if name in arguments[:1]:
            module = importlib.import_module(f"gradsan.cli.{name}")
            module.configure(command)
            command.set_defaults(execute=module.execute, from_launcher=from_launcher)
    options = parser.parse_args(arguments)
    try:
        return int(options.execute(options))
    except GradsanError as error:
        from gradsan.output.terminal import plain, show

        show("gradsan: " + "\n".join(map(plain, str(error).split("\n"))), sys.stderr)
        return 2
    except BrokenPipeError:  # As in `gradsan report found.json | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
