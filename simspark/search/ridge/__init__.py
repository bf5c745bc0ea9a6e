"""`--measure ridge`: neighbours with learned weights.

1. An item's pool is the `--pool` items with the highest asymmetric cosine (asymmetry 0.6) in its list.
2. For the item and its pool, G holds the sums of products over all users, and P = (G + penalty I)^-1. The
   weight of i for neighbour j is -P[i, j] / P[j, j]: the coefficient of i in the ridge regression of j on the
   others. `--relative-penalty` adds that many times G[i, i] to the penalty of i.
3. A pair takes its weight from the neighbour's pool if the item is in it, and otherwise from the item's own.
   A pair in neither pool is not listed.

If every pool holds all other items, the weights are those of EASE. `--queries` and `--candidates` change no
pool and no weight, and so save no time. Pools are solved in batches, as few as memory and the cores allow,
and each batch is sent one copy of the ratings.
"""
