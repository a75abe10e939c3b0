"""Draws one token a row from the fewest likeliest tokens whose probabilities add up to p."""

import math

import numpy as np

import cuda.parallel as par


def sample_top_p(logits, p, uniform):
    """`uniform` has one number in [0, 1) for each row, with shape (rows, 1)."""
    tokens = par.argsort(logits, descending=True)
    ordered = par.sort(logits, descending=True)
    mass = par.inclusive_scan((ordered, ordered[:, :1]), np.add, map=lambda t: math.exp(t[0] - t[1]), axis=-1)
    last = par.searchsorted(mass, p * mass[:, -1:])
    drawn = par.searchsorted(mass, uniform * _pick(mass, last), side="right")
    return _pick(tokens, drawn)[:, 0]


def _pick(table, columns):
    return par.transform(lambda row, column: table[row, column], par.CountingIterator(0), columns)


def main(xp):
    rows = 20_000
    logits = xp.asarray(np.tile(np.log([0.05, 0.5, 0.15, 0.3]), (rows, 1)))
    drawn = sample_top_p(logits, 0.75, xp.asarray(np.random.default_rng(0).random((rows, 1))))
    shares = xp.bincount(drawn, minlength=4) / rows
    assert shares[0] == shares[2] == 0 and abs(shares[1] - 0.5 / 0.8) < 0.02
    print(shares)


if __name__ == "__main__":
    main(np)
