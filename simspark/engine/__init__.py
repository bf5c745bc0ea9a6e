"""A matrix in blocks, the plans that cover its pairs, and the merging of lists."""
