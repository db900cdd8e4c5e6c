"""From findings to edits of the user's source."""
