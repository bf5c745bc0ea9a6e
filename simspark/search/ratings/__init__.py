"""Search on long input: ratings, clicks and purchases."""
