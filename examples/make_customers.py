"""Writes customers.csv: 5,000 made-up customers, with the long tails that real ones have."""

import numpy as np
import polars as pl


def customers(count: int, seed: int = 0) -> pl.DataFrame:
    random = np.random.default_rng(seed)
    kind = random.choice(3, count, p=[0.45, 0.4, 0.15])  # Lapsed, regular and loyal.
    orders = 1 + random.poisson(np.array([0.4, 4, 20])[kind] * random.lognormal(0, 0.6, count))
    spend = orders * random.lognormal(3.5, 0.7, count)
    spend[:3] *= 400  # Cents that were taken for dollars, or wholesalers.
    return pl.DataFrame(
        {
            "customer_id": np.arange(count) + 10_001,
            "days_since_order": random.gamma(np.array([9, 2, 1.5])[kind], np.array([45, 35, 15])[kind]).astype(int),
            "orders": orders,
            "spend": spend.round(2),
            "returns": random.poisson(0.015 * orders),
            "complained": (random.random(count) < 0.01).astype(int),
            "responded": (random.random(count) < np.array([0.02, 0.12, 0.35])[kind]).astype(int),
        }
    )


if __name__ == "__main__":
    customers(5000).write_csv("customers.csv")
