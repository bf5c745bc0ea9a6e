"""The compiled loops that score long input."""
