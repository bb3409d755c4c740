"""A small pipeline, and short ways to drive it."""

import headrace as hr

PROVENANCE = "metaxy_provenance_by_field"

video = hr.Feature("video", ["id"], fields=[hr.Field("audio"), hr.Field("frames")])
words = hr.Feature(
    "words",
    ["id"],
    deps=[video],
    fields=[hr.Field("text", code_version="1", deps=[hr.FieldDep(video, ["audio"])])],
)


def clip(id, audio="a", frames="f", **columns):
    return {"id": id, **columns, PROVENANCE: {"audio": audio, "frames": frames}}


def put(store, feature, *rows, **options):
    return hr.from_items(list(rows)).write_feature(feature, store, **options)


def column(rows, name="id"):
    return sorted(row[name] for row in rows.take_all())


def ids(feature, store, **options):
    return column(hr.read_feature(feature, store, **options))


def to_do(feature, store, **options):
    rows = hr.read_feature(feature, store, incremental=True, **options).take_all()
    assert len({row["id"] for row in rows}) == len(rows)
    return {row["id"]: row["metaxy_status"] for row in rows}


def catch_up(feature, store, **options):
    """Writes the increment back as it is, and returns its number of rows."""
    rows = hr.read_feature(feature, store, incremental=True, **options)
    return rows.write_feature(feature, store).rows_written
