"""The parts of torch that need special care. Each turns them into events, or into gaps in coverage,
so that no rule has to know them."""
