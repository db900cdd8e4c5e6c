"""Living in the user's process: its imports, signals and patched modules. No torch."""
