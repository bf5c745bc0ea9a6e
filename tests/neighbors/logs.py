import numpy as np
import pandas as pd


def tastes(users=400):
    """Each user picks eight of the twenty items of one taste, so neighbours beat popularity by far."""
    rng = np.random.default_rng(0)
    items = [20 * (user % 10) + rng.permutation(20)[:8] for user in range(users)]
    return pd.DataFrame({"user": np.repeat(np.arange(users), 8), "item": np.concatenate(items)})


def walks(users=1500, steps=6, again=0.0, items=300, seed=0):
    """Each user moves up by one to three items a step, or with the chance `again` back to an earlier one."""
    rng, rows = np.random.default_rng(seed), []
    for user in range(users):
        path = [rng.integers(items)]
        while len(path) < steps:
            path.append(rng.choice(path) if rng.random() < again else (path[-1] + rng.integers(1, 4)) % items)
        rows += [(user, step, item) for step, item in enumerate(path)]
    return pd.DataFrame(rows, columns=["user", "step", "item"])


def funnel(users=600, items=200, seed=0):
    """Users buy three of the five items in their cart. Their views say nothing."""
    rng, rows = np.random.default_rng(seed), []
    for user in range(users):
        cart = rng.choice(items, 5, replace=False)
        for action, own in (("view", rng.choice(items, 15, False)), ("cart", cart), ("buy", cart[:3])):
            rows += [(user, item, action) for item in own]
    return pd.DataFrame(rows, columns=["user", "item", "action"])
