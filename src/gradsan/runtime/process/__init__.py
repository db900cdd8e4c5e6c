"""Living in the user's process: its imports and its signals. No torch."""
