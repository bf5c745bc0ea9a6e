"""A folder for each command: its options, its function and its report. `registry` lists them."""
