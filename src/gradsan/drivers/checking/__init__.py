"""`gradsan check`: from files to findings."""
