import numpy as np
import pandas as pd


def tastes(users=400):
    """Each user picks eight of the twenty items of one taste, so neighbours beat popularity by far."""
    rng = np.random.default_rng(0)
    items = [20 * (user % 10) + rng.permutation(20)[:8] for user in range(users)]
    return pd.DataFrame({"user": np.repeat(np.arange(users), 8), "item": np.concatenate(items)})
