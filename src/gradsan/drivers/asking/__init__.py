"""Asking why parameters train or do not: of a session that has watched them, or of a trial."""
