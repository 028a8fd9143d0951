"""One module for each rule that derives a prior from a design."""
