"""Starting the program, and following its children and ranks."""
