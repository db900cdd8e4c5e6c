"""`--memory`: what autograd holds."""
