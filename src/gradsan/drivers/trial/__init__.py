"""Running the user's program with patched sources, and without letting it change their files."""
