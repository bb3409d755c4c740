"""Queries and Document classes, from each DSL package that is installed. The old packages are
installed beside the oldest Ray, as they clash with the new."""

import importlib
import subprocess
import sys
from datetime import UTC, date, datetime
from importlib.util import find_spec

import pyarrow as pa
import pytest

import headrace as hr
from headrace.ray import unwrap_document, unwrap_documents

PACKAGES = [
    "elasticsearch.dsl",
    "elasticsearch_dsl",
    "elasticsearch7_dsl",
    "elasticsearch8_dsl",
    "opensearchpy",
]
ARTICLES = [
    {
        "title": "Weirs",
        "views": 3,
        "rating": 0.123456789,
        "tags": ["water", "stone"],
        "at": "2024-01-02T03:04:05.678901",
        "author": {"name": "a", "age": 40},
        "notes": [{"name": "b"}],
        "extra": {"any": [1, "x"]},
    },
    {"title": "Sluices", "tags": "gate", "at": 1704067200000, "unlisted": 1},
]
PERSON = pa.struct([("age", pa.int32()), pa.field("name", pa.string(), nullable=False)])


@pytest.fixture(params=[name for name in PACKAGES if find_spec(name)])
def dsl(request):
    return importlib.import_module(request.param)


@pytest.fixture
def article(dsl, search, index):
    class Person(dsl.InnerDoc):
        name = dsl.Keyword(required=True)
        age = dsl.Integer()

    class Article(dsl.Document):
        title = dsl.Text(required=True)
        views = dsl.Long()
        rating = dsl.Float()
        tags = dsl.Keyword(multi=True)
        at = dsl.Date(default_timezone="Europe/Paris")
        author = dsl.Object(Person)
        notes = dsl.Nested(Person)
        extra = dsl.Object(enabled=False)

        class Index:
            name = index

    search.request("PUT", f"/{index}", Article._index.to_dict())
    search.load(index, ARTICLES)
    return Article


def test_no_client_is_imported():
    script = "import sys, headrace.ray; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not [name for name in modules if name.startswith(("elastic", "opensearch"))]


def test_queries(dsl, article, search, index):
    def ids(query):
        rows = hr.read_elasticsearch(index, query=query, meta_fields="id", hosts=search.url)
        return sorted(row["_id"] for row in rows.take())

    assert ids(dsl.Q("exists", field="views")) == ["0"]
    assert ids(~dsl.Q("exists", field="views") & dsl.Q("match", title="sluices")) == ["1"]
    assert ids(dsl.Q("term", tags="gate") | dsl.Q("terms", views=(3, 4))) == ["0", "1"]
    assert ids(dsl.Q("range", at={"gte": datetime(2024, 1, 2)})) == ["0"]
    assert ids({"bool": {"filter": [dsl.Q("range", at={"lt": date(2024, 1, 2)})]}}) == ["1"]


def test_a_document_is_the_schema(article, search, index):
    table = hr.read_elasticsearch(article, hosts=search.url).to_arrow().sort_by("_id")
    assert {field.name: (field.type, field.nullable) for field in table.schema} == {
        **dict.fromkeys(["_index", "_id", "_routing"], (pa.string(), True)),
        "title": (pa.string(), False),
        "views": (pa.int64(), True),
        "rating": (pa.float64(), True),
        "tags": (pa.list_(pa.string()), True),
        "at": (pa.timestamp("us"), True),
        "author": (PERSON, True),
        "notes": (pa.list_(PERSON), True),
        "extra": (pa.json_(), True),
    }
    assert table["tags"].to_pylist() == [["water", "stone"], ["gate"]]
    assert table["rating"].to_pylist() == [0.123456789, None]
    assert table["at"].to_pylist() == [datetime(2024, 1, 2, 3, 4, 5, 678901), datetime(2024, 1, 1)]
    as_schema = hr.read_elasticsearch(f"{index}*", schema=article, hosts=search.url)
    assert as_schema.to_arrow().sort_by("_id").equals(table)


def test_fields_are_selected_from_a_document(article, search):
    chosen = {"source_fields": ["author.age", "vie*"], "meta_fields": ["version", "_id"]}
    rows = hr.read_elasticsearch(article, hosts=search.url, **chosen).take()
    assert sorted(rows, key=lambda row: row["_id"]) == [
        {"_id": "0", "_version": 1, "views": 3, "author": {"age": 40}},
        {"_id": "1", "_version": 1, "views": None, "author": None},
    ]


def test_a_required_field_must_be_there(article, search, index):
    search.load(index, [{"views": 1}], first_id=7)
    with pytest.raises(hr.DataError, match="title"):
        hr.read_elasticsearch(article, hosts=search.url).to_arrow()


def test_a_document_must_name_its_index(dsl):
    class Nameless(dsl.Document):
        title = dsl.Text()

    with pytest.raises(hr.UsageError, match="Nameless names no index"):
        hr.read_elasticsearch(Nameless)


def test_a_document_makes_its_index(article, search, index):
    table = hr.read_elasticsearch(article, hosts=search.url).to_arrow().sort_by("_id")
    search.request("DELETE", f"/{index}")
    hr.from_arrow(table).write_elasticsearch(article, hosts=search.url)
    properties = search.request("GET", f"/{index}/_mapping")[index]["mappings"]["properties"]
    assert [properties[name]["type"] for name in ("title", "notes")] == ["text", "nested"]
    assert hr.read_elasticsearch(article, hosts=search.url).to_arrow().sort_by("_id").equals(table)


def test_rows_and_batches_become_documents(article, search):
    from ray.data.block import BlockAccessor

    table = hr.read_elasticsearch(article, hosts=search.url).to_arrow().sort_by("_id")
    block = BlockAccessor.for_block(table)
    of_row = unwrap_document(article)(lambda _, document: document)
    of_batch = unwrap_documents(article)(lambda _, documents: documents)
    for first, second in [
        map(of_row, table.to_pylist()),
        *map(of_batch, [table, block.to_pandas(), block.to_numpy()]),
    ]:
        assert isinstance(first, article)
        assert (first.meta.id, first.author.name, first.notes[0].name) == ("0", "a", "b")
        at = datetime(2024, 1, 2, 3, 4, 5, 678901, UTC)
        assert first.to_dict() == ARTICLES[0] | {"at": at}
        assert type(first.views) is int
        at = datetime(2024, 1, 1, tzinfo=UTC)
        assert second.to_dict() == {"title": "Sluices", "tags": ["gate"], "at": at}


def test_vectors_and_points(search_servers, index):
    dsl = importlib.import_module(next(filter(find_spec, PACKAGES)))

    class Place(dsl.Document):
        vector = dsl.DenseVector(dims=2)
        point = dsl.GeoPoint()

        class Index:
            name = index

    server = search_servers["elasticsearch8"]
    server.request("PUT", f"/{index}", Place._index.to_dict())
    server.load(index, [{"vector": [0.5, 0.123456789012], "point": "1.5,2"}])
    table = hr.read_elasticsearch(Place, meta_fields=[], hosts=server.url).to_arrow()
    assert table.schema.field("vector").type == pa.list_(pa.float64(), 2)
    assert table.to_pylist() == [{"vector": [0.5, 0.123456789012], "point": {"lat": 1.5, "lon": 2}}]


if find_spec("elasticsearch_pydantic"):

    def test_pydantic_documents(search, index):
        from elasticsearch_pydantic import BaseDocument, BaseInnerDocument

        class Author(BaseInnerDocument):
            name: str

        class Article(BaseDocument):
            title: str
            views: int | None = None
            tags: list[str]
            author: Author | None = None

            class Index:
                name = index

        search.request("PUT", f"/{index}", Article._index.to_dict())
        search.load(index, [{"title": "Weirs", "tags": ["water"], "author": {"name": "a"}}])
        table = hr.read_elasticsearch(Article, hosts=search.url).to_arrow()
        assert [table.schema.field(name).nullable for name in ("title", "views")] == [False, True]
        assert table.schema.field("tags").type == pa.list_(pa.string())
        [article] = unwrap_documents(Article)(lambda _, documents: documents)(table.to_pandas())
        assert (article.meta.id, article.tags, article.views) == ("0", ["water"], None)
        assert article.author.name == "a"
