"""What the fork server imports once for all its forks."""

import gc

import numpy  # noqa: F401
import torch._dynamo.repro.after_dynamo
import torch._inductor.compile_fx  # noqa: F401

import gradsan.cli.run
import gradsan.output.html
import gradsan.repair.candidates
import gradsan.rules
import gradsan.runtime.adapters.exemptions
import gradsan.runtime.monitor

gradsan.rules.parts("runtime")
gradsan.rules.parts("static")
for rule in gradsan.rules.RULES:
    gradsan.rules.recipes(rule)
gradsan.runtime.adapters.exemptions.exempt_our_code()
gc.freeze()  # A fork's first collections would copy every page.
gc.set_threshold(*gc.get_threshold()[:2], 10)  # As it is without startup/sitecustomize.py.
