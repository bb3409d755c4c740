"""Pairs of texts whose exact Jaccard similarity is known, and how well a tool found them."""

import random
import string
from typing import NamedTuple

import pyarrow as pa

SHINGLE_WORDS = 5
THRESHOLD = 0.75


def shingles(words):
    return set(zip(*(words[start:] for start in range(SHINGLE_WORDS)), strict=False))


def edited(rng, words, vocabulary):
    """Replaces, inserts and deletes words, which gives a similarity from about 0.5 to 1."""
    words = list(words)
    for _ in range(round(len(words) * rng.uniform(0, 0.07))):
        at, (removed, added) = rng.randrange(len(words)), rng.choice([(1, 1), (0, 1), (1, 0)])
        words[at : at + removed] = rng.choices(vocabulary, k=added)
    return words


def written(words):
    """Words decide where lines end, so an edit moves no punctuation that a tool might count."""
    lines = " ".join(words).replace("e ", "e.\n").replace("s ", "s.\n").splitlines()
    return "\n".join(map(str.capitalize, lines))


def planted(rows, pairs, seed, lengths=(50, 550)):
    """Both rows of a pair have its number and its similarity. No other two rows are alike."""
    rng = random.Random(seed)
    vocabulary = [
        "".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 9))) for _ in range(20_000)
    ]
    made = []
    for number in range(rows - pairs):
        words = rng.choices(vocabulary, k=rng.randint(*lengths))
        similarity = 0.0
        if number < pairs:
            other = edited(rng, words, vocabulary)
            a, b = shingles(words), shingles(other)
            similarity = len(a & b) / len(a | b)
            made.append((written(other), number, similarity))
        made.append((written(words), number, similarity))
    rng.shuffle(made)
    columns = dict(zip(["contents", "pair", "similarity"], zip(*made, strict=True), strict=True))
    return pa.table({"int_id_column": range(rows), **columns})


class Quality(NamedTuple):
    recall: float
    precision: float


def quality(table, kept_ids):
    """A tool may remove either row of a pair that reaches the threshold, and no other row."""
    kept = set(kept_ids)
    pairs, similarities = table["pair"].to_pylist(), table["similarity"].to_pylist()
    alike = {pair for pair, value in zip(pairs, similarities, strict=True) if value >= THRESHOLD}
    removed = [pair for row, pair in enumerate(pairs) if row not in kept]
    found = len(alike.intersection(removed))
    return Quality(found / max(len(alike), 1), found / max(len(removed), 1))
