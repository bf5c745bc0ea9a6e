"""Exact search on columns and vectors."""
