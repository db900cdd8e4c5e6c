"""What is known of a run. Capture writes it; queries and checks only read it."""
