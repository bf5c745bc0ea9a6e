"""Passes over a whole table that fit scales and feature encoders, for several commands."""
