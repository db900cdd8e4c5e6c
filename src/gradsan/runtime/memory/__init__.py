"""`--memory`: what autograd holds, and what fills each device."""
