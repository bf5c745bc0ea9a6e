"""Jobs: their files and dates, reading their input, and gating and publishing their results."""
