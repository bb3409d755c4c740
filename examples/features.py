"""Counts the words of each document, and on a later run only of those that are new or changed.

python examples/features.py [FOLDER]
"""

import sys
import tempfile

import headrace as hr

documents = hr.Feature("documents", id_columns=["id"], fields=[hr.Field("text")])
counts = hr.Feature(
    "counts", id_columns=["id"], deps=[documents], fields=[hr.Field("words", code_version="1")]
)


def count_words(batch):
    """The batch's provenance goes back with the result, to record what it was computed from."""
    texts = batch.pop("text")
    return batch | {"words": [len(text.split()) for text in texts]}


def update(store, texts):
    """Returns how many documents were counted. `source` could as well be `hr.read_mongo(...)`."""
    source = hr.from_items([{"id": name, "text": text} for name, text in texts.items()])
    changed = hr.read_feature(
        documents, store, incremental=True, samples=source, hash_columns=["text"]
    )
    changed.write_feature(documents, store)

    to_do = hr.read_feature(counts, store, incremental=True)
    return to_do.map_batches(count_words).write_feature(counts, store).rows_written


def main(folder):
    store = hr.FeatureStore(folder)
    texts = {
        "race": "The race brings water to the wheel",
        "sluice": "A sluice lets it in",
        "weir": "The weir holds the river back",
    }
    print("first run:", update(store, texts))
    print("second run:", update(store, texts))
    texts["sluice"] = "A sluice lets it in, or keeps it out"
    print("after one edit:", update(store, texts))
    for row in hr.read_feature(counts, store).sort("id").iter_rows():
        print(row["id"], row["words"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1] if len(sys.argv) > 1 else scratch)
