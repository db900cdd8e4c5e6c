"""What torch's operations and layers do, as plain data that both engines read. No torch."""
