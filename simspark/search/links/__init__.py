"""Recommending: users searched against the links of a neighbour table."""
