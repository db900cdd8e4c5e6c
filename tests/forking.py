"""Forks of a process that has already made the slow imports."""

import contextlib
import functools
import gc
import importlib
import multiprocessing
import multiprocessing.forkserver
import os
import runpy
import sys
import tempfile
import traceback
from pathlib import Path

import torch

TIME_LIMIT = 300
IS_POSSIBLE = "forkserver" in multiprocessing.get_all_start_methods()


def run(command, cwd, environments, preloaded=None):
    """Run `python COMMAND` once for each environment, all at the same time. Gives the status and
    the two outputs of each. `preloaded` names one more module for them to find imported."""
    if preloaded is None:
        return _run(_server(), command, cwd, environments)
    connection = _second_server(preloaded)
    try:
        connection.send((command, cwd, environments))
        answer = connection.recv()
    except BaseException:  # Its next answer would be to this question.
        _second_server.cache_clear()
        raise
    if isinstance(answer, TimeoutError):
        raise answer
    return answer


def _run(context, command, cwd, environments):
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as ending:
        started = {}
        for number, environment in enumerate(environments):
            outputs = [Path(folder, f"{name}{number}") for name in ("stdout", "stderr")]
            process = context.Process(target=_child, args=(command, cwd, environment, outputs))
            process.start()
            ending.callback(process.kill)
            started[process] = outputs
        for process in started:
            process.join(TIME_LIMIT)
            if process.is_alive():
                raise TimeoutError(command)
        return [
            (process.exitcode, *(path.read_text("utf-8", "replace") for path in outputs))
            for process, outputs in started.items()
        ]


@functools.cache
def _server():
    """Before Python 3.13 the server does not get our `sys.path`, only our folder."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["preloaded", __name__])
    with contextlib.chdir(Path(__file__).parent):
        multiprocessing.forkserver.ensure_running()
    return context


@functools.cache
def _second_server(module):
    """A fork of the first, so that only the tests that ask for them meet its imports."""
    ours, theirs = multiprocessing.Pipe()
    with theirs:
        _server().Process(target=_serve, args=(module, theirs), daemon=True).start()
    return ours


def _serve(module, connection):
    multiprocessing.current_process().daemon = False  # Or it could have no children.
    gc.disable()
    importlib.import_module(module)
    gc.freeze()
    gc.enable()
    with contextlib.suppress(EOFError):
        while True:
            question = connection.recv()
            try:
                connection.send(_run(multiprocessing.get_context("fork"), *question))
            except TimeoutError as error:
                connection.send(error)


def _child(command, cwd, environment, outputs):
    os.chdir(cwd)
    os.environ.update(environment)
    tempfile.tempdir = None
    # Or a program that sets no seed would pass on some runs only.
    torch.default_generator.manual_seed(int(environment.get("RANK", 0)))
    multiprocessing.set_start_method(None, force=True)
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    if command[0] == "-m":
        from gradsan.cli import main

        sys.exit(main(command[2:]))
    sys.argv = command
    sys.path.insert(0, str(Path(command[0]).resolve().parent))
    try:
        runpy.run_path(command[0], run_name="__main__")
    except Exception:
        traceback.print_exc()
        sys.exit(1)
