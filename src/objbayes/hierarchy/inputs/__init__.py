"""From what users pass to the units of a normal hierarchical model."""
