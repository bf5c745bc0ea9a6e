"""Top-k search: blocks, plans and measures, with a folder for each kind of search."""
