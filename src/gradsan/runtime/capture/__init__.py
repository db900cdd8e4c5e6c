"""Seeing what the program does: hooks, the function mode, and when to sleep."""
