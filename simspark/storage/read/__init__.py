"""From an INPUT to a table."""
