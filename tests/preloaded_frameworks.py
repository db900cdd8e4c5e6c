"""What the second fork server imports, for the tests that use the fixture `frameworks`."""

import contextlib
import os
import pkgutil

os.environ["HF_HUB_OFFLINE"] = "1"

for name in (
    "accelerate.commands.launch",
    "lightning",
    "peft",
    "pyro.infer",
    "stable_baselines3",
    "transformers:GPT2Model",
    "transformers:Trainer",
):
    with contextlib.suppress(ImportError):  # Then its tests skip.
        pkgutil.resolve_name(name)
