"""Search on mixed features and text."""
