"""The user's source: files and notebooks, places in them, syntax and edits. No torch."""
