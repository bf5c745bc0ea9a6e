"""Feature types of a mixed table, and their encoders.

With no `--measure`, a missing value is as far as an unrelated one: 1 for a category, flag, set or text, 1/2
for a binary feature or a vector, and 1/3 for the rest. A number is then also wild if it lies beyond the
middle four fifths of the column's distinct values by more than ten times their spread; it sets no range, and
is 1 away from every ordinary value. A feature with its own `scale` is left as it is.
"""
