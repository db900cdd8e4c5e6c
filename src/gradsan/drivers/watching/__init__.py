"""A watched run, from its options to its reports."""
