"""The compiled loops that score long input.

- `products`: every measure under `--missing zero`, with a transform before and a formula after.
- `whole_products`: the same for stars and clicks, with a dense, vectorised head over the popular items.
- `scattered`: both, for a query that meets few of many candidates. A small table with collisions bounds all
  its pairs, and the few that pass are summed.
- `tables`: Pearson, Spearman and Kendall of up to 16 levels of whole and half stars, from a level-by-level
  table for each pair. The rank correlations come here whenever no item has more than 16 distinct values.
- `corated`: the co-rated cosines, and the correlations of any other values.
"""
