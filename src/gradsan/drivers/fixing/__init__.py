"""`gradsan fix`: from findings to a proven patch."""
