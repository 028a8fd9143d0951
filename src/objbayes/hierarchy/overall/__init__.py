"""One prior for all the parameters of any model, as in section 0.4 of the chapter."""
