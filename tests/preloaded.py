"""What the fork server imports once for all its forks."""

import gc

import numpy  # noqa: F401
import torch._dynamo  # noqa: F401

import gradsan.cli.run
import gradsan.repair.candidates
import gradsan.runtime.checks
import gradsan.runtime.monitor

gradsan.runtime.checks.watchers()
gc.freeze()  # A fork's first collections would copy every page.
