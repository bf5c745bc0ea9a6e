"""`--recall`: approximate search in an inverted file of k-means regions.

1. k-means on a sample divides the candidates into regions. Each group has its own, and one of fewer than
   1,024 candidates is searched whole.
2. The exact lists of at least 1,500 queries are found. A third of them set how many regions a query probes.
3. The search runs. Where queries and candidates are the same items, a pair that meets serves both lists.
4. The other two thirds measure the table. Unless the 95% interval of its recall lies at or above the target,
   the search runs again with more probes. A dry run stops after step 2, so it cannot foresee that.

The search is exact instead, and says why, where it would save less than half of the work, where the vectors
are sparse, of extreme size or crowd into one region, and where no sample could confirm the recall.

A task holds a region whole, and the centres have at most 4 million numbers in all. Beyond about 10 million
vectors of 1,536 numbers, regions therefore grow with the input, and the job may ask for more `--memory`.
"""
