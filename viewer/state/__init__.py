"""What one user has chosen, which panels follow from it, and the controls that change it."""
