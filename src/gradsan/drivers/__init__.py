"""What the commands do. Drivers hand the rules to the engines."""
