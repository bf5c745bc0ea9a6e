"""Delimited text as people save it: never misread, and refused with the cause where it is ambiguous."""
