"""Confining a trial with what only Linux has. Other systems do not import this."""
