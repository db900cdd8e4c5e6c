"""Questions about the facts of a walk that several rules ask."""
