"""Keeping the account of parameters: from gradients and weights alone, awake or asleep."""
