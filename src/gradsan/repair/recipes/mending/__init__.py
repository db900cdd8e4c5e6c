"""Rewriting the code that handles a value outside torch, so that the value can stay a tensor."""
