"""Query 3 of TPC-H: the ten unshipped orders of one market segment with the most revenue. Dates are day numbers."""

from types import SimpleNamespace

import numpy as np
import pandas as pd

import cuda.parallel as par

SEGMENT, DAY = 1, 1169


def shipping_priority(customers, orders, items):
    is_open = par.isin(orders.customer, par.select(customers.key, customers.segment == SEGMENT)) & (orders.day < DAY)
    keys, days = par.select((orders.key, orders.day), is_open)
    rows, matches = par.join(items.order, keys)
    prices = par.PermutationIterator((items.price, items.discount), rows)
    late = {"labels": matches, "num_segments": len(keys), "where": items.shipped[rows] > DAY}
    revenue = par.reduce(prices, np.add, map=lambda item: item[0] * (1 - item[1]), **late)
    (revenue, days), best = par.top_k((revenue, days), 10, largest=(True, False))
    return keys[best], revenue, days


def main(xp):
    rng, n = np.random.default_rng(0), 15_000
    customers = pd.DataFrame({"key": np.arange(n // 10), "segment": rng.integers(0, 5, n // 10)})
    orders = pd.DataFrame({"key": 4 * rng.permutation(n), "customer": rng.integers(0, n // 10, n)})
    orders["day"] = rng.integers(0, 2400, n)
    items = orders.sample(4 * n, replace=True, random_state=0)[["key", "day"]].set_axis(["order", "shipped"], axis=1)
    items["shipped"] += rng.integers(1, 122, 4 * n)
    items["price"], items["discount"] = 1e5 * rng.random(4 * n), 0.1 * rng.random(4 * n)
    frames = customers, orders, items
    found = shipping_priority(*(SimpleNamespace(**{c: xp.asarray(f[c].to_numpy()) for c in f}) for f in frames))

    rows = orders[orders.customer.isin(customers.key[customers.segment == SEGMENT]) & (orders.day < DAY)]
    rows = rows.merge(items[items.shipped > DAY], left_on="key", right_on="order")
    best = (rows.price * (1 - rows.discount)).groupby(rows.key).sum().nlargest(10)
    assert found[0].tolist() == best.index.tolist() and xp.allclose(found[1], best.to_numpy())
    print(found[0])


if __name__ == "__main__":
    main(np)
