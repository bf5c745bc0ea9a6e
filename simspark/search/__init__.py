"""Top-k search: blocks, plans and measures, with a folder for each kind of search.

An input shape supplies scanned pieces, a way to assemble a block from them, and a `Scorer` for a tile. Items
are hashed into 16,384 buckets, which are dealt to blocks of equal load (`matrix`). One block matrix can serve
several searches, which is how `evaluate` tries many settings on one reading.

The planner takes a broadcast if one fits `--memory`, and otherwise tiles. With P tasks, the plans are:

- Broadcast: a task gets all candidates and a share of the queries. It is mirrored, so that each pair is
  scored once for both lists, where queries and candidates are the same items and scoring costs far more than
  merging.
- Grid: a share of the candidates streams past one block of queries, and each tile starts from the cutoffs of
  those before. That sends about 2 sqrt(P) copies of the data.
- Triangles: blocks are the points of a projective plane and tasks are its lines, so any two blocks meet in
  exactly one task. That sends about sqrt(P) copies.
- Lookup (`links`): a block of users gets the lists of just their items.
- Probing (`ivf`): queries stream past the regions that they probe.

Blocks are sized by memory, not by the cores. A plan has at most 4,096, each of under 16.7 million items. An
item is never split between blocks, and the planner does not count a huge one apart, so the task that holds it
can exceed its budget.

The driver reads files of up to 2 million rows and 16 MiB itself. A broadcast passes through it, so it may
take at most a quarter of the driver's heap, half of `spark.driver.maxResultSize` and 512 MiB, or 48 MiB on
Spark Connect. Under other plans only counts and samples reach the driver. Pieces and blocks are persisted on
the executors' disks until the call ends, or computed again where a server refuses to persist. Finished lists
stay in shuffle files, or are persisted on Spark Connect, until their DataFrame is collected as garbage.

Without `--recall`, a pair is skipped only when it provably cannot enter a list. Every plan gives the same
bits, on one kind of processor and maths library, because:

- Users are summed in the order of their hash, then their id. Hashes route and order, and never stand for an
  id.
- A faster kernel is chosen tile by tile only where its sums are exact. Other choices hold for the whole
  input.
- Sums over the whole table, as for scales and covariances, are exact, so their order cannot matter.
- Scores are rounded to twelve significant digits, and equal scores go to the smaller id.
"""
