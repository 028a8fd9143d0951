"""Models, their domains and quantities, designs, likelihoods and information."""
