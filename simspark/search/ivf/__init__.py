"""`--recall`: approximate search in an inverted file of k-means regions."""
