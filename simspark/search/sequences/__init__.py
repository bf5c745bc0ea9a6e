"""`--measure next`: each user's events in order, what follows what, and how much each event counts."""
