"""Questions that checks ask of the facts, of the real graph and of the program's variables."""
