"""Rows into Python, arrays between tasks, and what the session says about the cluster."""
