"""What every command shares: how it is declared and called, and what it returns."""
