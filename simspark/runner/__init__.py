"""Runs jobs: fills in the dates, reads the input, calls the command, and gates and publishes its result."""
