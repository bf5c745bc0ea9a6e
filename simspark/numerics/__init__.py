"""Mathematics that several commands share. Nothing here imports Spark."""
