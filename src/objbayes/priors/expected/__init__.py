"""The information that a finite sample is expected to give, and the prior that maximises it."""
