"""The sink's modes, and the targets and logins that it meets."""

from datetime import datetime, timedelta

import pyarrow as pa
import pytest
from bson import ObjectId

import headrace as hr
from conftest import unique_name
from mongo_support import fail_command
from mongo_write_support import numbered, rejected, rows_of, staging, stored, write
from servers import Mongod, ShardedCluster, self_signed
from values import location, write_lines

CASELESS = {"locale": "en", "strength": 2}


class TestInserts:
    def test_made_ids_follow_the_rows(self, mongo, collection):
        rows = numbered(5000).with_options(splits=7, threads=3)
        assert write(rows, mongo, collection) == {"inserted": 5000}
        assert stored(collection, ids=False) == [{"n": n} for n in range(5000)]
        made = collection.find_one()["_id"].generation_time
        assert abs(made - ObjectId().generation_time) < timedelta(minutes=1)
        write(rows, mongo, collection)
        assert collection.count_documents({}) == 10_000

    def test_null_ids_are_not_one_id(self, mongo, collection):
        write(rows_of(*({"n": 1, "_id": value} for value in (None, "a", None))), mongo, collection)
        assert [type(found["_id"]) for found in stored(collection)] == [str, ObjectId, ObjectId]

    def test_the_same_row_again_is_forgiven(self, mongo, collection):
        rows = rows_of(*({"n": n, "_id": n} for n in (1, 2, 2, 3, 4)))
        collection.create_index("n", unique=True)
        write(rows.limit(2), mongo, collection)
        assert write(rows, mongo, collection) == {"inserted": 2, "already_there": 3}
        assert stored(collection) == [{"_id": n, "n": n} for n in (1, 2, 3, 4)]

    @pytest.mark.parametrize("mode", ["append", "overwrite"])
    @pytest.mark.parametrize(
        ("second", "key"), [({"_id": 1, "n": 2}, "_id"), ({"_id": 2, "n": 1}, "n")]
    )
    def test_a_real_conflict(self, mongo, collection, mode, second, key):
        collection.create_index("n", unique=True)
        with pytest.raises(hr.DataError, match=f'row 2: .*duplicate key.*"{key}" : 1'):
            write(rows_of({"_id": 1, "n": 1}, second), mongo, collection, mode=mode)
        assert stored(collection) == ([{"_id": 1, "n": 1}] if mode == "append" else [])

    def test_refused_rows_are_set_aside(self, mongo, collection, tmp_path):
        collection.database.create_collection(collection.name, validator={"n": {"$gte": 0}})
        documents = [
            {"_id": 0, "n": 0},
            {"_id": 0, "n": 1},
            {"_id": 2, "n": -1},
            {"_id": [3], "n": 3},
            {"_id": 4, "n": 4, "text": "x" * 2**24},
            {"_id": 5, "n": 5},
        ]
        rejects = tmp_path / "rejects.jsonl"
        rows = hr.read_json(write_lines(tmp_path / "in.jsonl", documents), rejects=rejects)
        summary = rows.write_mongo(location(mongo, collection))
        assert (summary.rows_written, summary.rows_rejected) == (2, 4)
        assert stored(collection) == [documents[0], documents[5]]
        reasons = {line["row"]["n"]: line["reason"] for line in rejected(rejects)}
        for n, word in {1: "duplicate key", -1: "validation", 3: "array", 4: "limit"}.items():
            assert word in reasons[n]

    @pytest.mark.parametrize("mode", ["append", "upsert"])
    def test_rows_that_the_server_cannot_parse(self, mongo, collection, tmp_path, mode):
        values = ["1"] * 20
        values[3], values[11] = ("[" * depth + "]" * depth for depth in (190, 220))
        values[17] = '{"$binary": {"base64": "//8=", "subType": "07"}}'
        path, rejects = tmp_path / "in.jsonl", tmp_path / "rejects.jsonl"
        path.write_text("".join(f'{{"_id": {n}, "v": {v}}}\n' for n, v in enumerate(values)))
        counters = write(hr.read_json(path, rejects=rejects), mongo, collection, mode=mode)
        assert (counters, collection.count_documents({})) == ({"inserted": 17}, 17)
        assert sorted(line["row"]["_id"] for line in rejected(rejects)) == [3, 11, 17]

    @pytest.mark.parametrize("mode", ["append", "upsert"])
    def test_the_largest_document_among_others(self, mongo, collection, mode):
        sizes = [100_000, 2**24 - 25, 10]
        table = pa.table({"_id": pa.array(range(3), pa.int32()), "text": ["x" * n for n in sizes]})
        write(hr.from_arrow(table), mongo, collection, mode=mode)
        assert [len(found["text"]) for found in stored(collection)] == sizes

    @pytest.mark.parametrize(
        ("options", "concern"),
        [("", {"w": "majority"}), ("&w=1&journal=true", {"w": 1, "j": True})],
    )
    def test_write_concern(self, proxy, collection, options, concern):
        numbered(1).write_mongo(proxy.uri + options, "test", collection.name)
        assert [command["writeConcern"] for command in proxy.sent("insert")] == [concern]

    def test_no_acknowledgement_is_refused(self, proxy, collection):
        with pytest.raises(hr.UsageError, match="w=0"):
            numbered(1).write_mongo(proxy.uri + "&w=0", "test", collection.name)


class TestWholeCollections:
    @pytest.mark.parametrize(
        "options",
        [
            {"validator": {"n": {"$gte": 0}}, "validationLevel": "moderate", "collation": CASELESS},
            {"clusteredIndex": {"key": {"_id": 1}, "unique": True}, "expireAfterSeconds": 10**6},
            {"capped": True, "size": 2**20},
        ],
        ids=["validator", "clustered", "capped"],
    )
    def test_overwrite_keeps_indexes_and_options(self, mongo, collection, options):
        collection.database.create_collection(collection.name, **options)
        collection.create_index("n", unique=True, collation={"locale": "simple"})
        collection.create_index([("a", -1), ("b", 1)], partialFilterExpression={"n": {"$gt": 1}})
        collection.create_index([("words", "text")], collation={"locale": "simple"})
        collection.insert_one({"n": 99})
        before = collection.options(), collection.index_information()
        write(numbered(3), mongo, collection, mode="overwrite")
        assert (collection.options(), collection.index_information()) == before
        assert (stored(collection, ids=False), staging(collection)) == (numbered(3).take(), [])

    def test_old_rows_show_until_the_rename(self, proxy, collection):
        collection.insert_one({"n": 99})
        seen = []
        proxy.before("renameCollection", 1, lambda _: seen.extend(stored(collection, ids=False)))
        write(numbered(3), proxy, collection, mode="overwrite")
        assert seen == [{"n": 99}]

    @pytest.mark.parametrize("mode", ["error", "ignore", "overwrite"])
    def test_a_failure_leaves_nothing(self, mongo, collection, mode):
        with pytest.raises(hr.DataError):
            write(rows_of({"_id": 1, "n": 1}, {"_id": 1, "n": 2}), mongo, collection, mode=mode)
        assert collection.name not in collection.database.list_collection_names()
        assert staging(collection) == []

    def test_a_failed_index_leaves_the_target(self, mongo, collection):
        collection.create_index([("a", 1), ("b", 1)])
        collection.insert_one({"a": 1})
        with pytest.raises(hr.StorageError, match="parallel arrays"):
            write(rows_of({"a": [1], "b": [2]}), mongo, collection, mode="overwrite")
        assert (stored(collection, ids=False), staging(collection)) == ([{"a": 1}], [])

    def test_ignore(self, mongo, collection):
        assert write(numbered(2), mongo, collection, mode="ignore") == {"inserted": 2}
        assert write(numbered(5), mongo, collection, mode="ignore") == {}
        assert collection.count_documents({}) == 2

    def test_a_target_that_appears_meanwhile_is_kept(self, proxy, collection):
        proxy.before("renameCollection", 1, lambda _: collection.insert_one({"_id": "theirs"}))
        with pytest.raises(hr.ExistsError):
            write(numbered(2), proxy, collection, mode="error")
        assert (stored(collection), staging(collection)) == ([{"_id": "theirs"}], [])

    def test_dropped_staging_is_not_published(self, proxy, collection):
        collection.insert_one({"_id": "old"})
        proxy.before("insert", 1, lambda sent: collection.database.drop_collection(sent["insert"]))
        with pytest.raises(hr.NotFoundError):
            write(numbered(2), proxy, collection, mode="overwrite")
        assert (stored(collection), staging(collection)) == ([{"_id": "old"}], [])

    def test_the_command_refuses_an_existing_target(self, cli, mongo, collection, tmp_path):
        arguments = write_lines(tmp_path / "in.jsonl", [{"n": 1}]), location(mongo, collection)
        assert cli("copy", *arguments).returncode == 0
        done = cli("copy", *arguments)
        assert (done.returncode, "the collection exists" in done.stderr) == (1, True)
        assert collection.count_documents({}) == 1


class TestSpecialTargets:
    def test_view(self, mongo, collection):
        collection.database.create_collection(collection.name, viewOn="other", pipeline=[])
        with pytest.raises(hr.UsageError, match="view"):
            write(numbered(1), mongo, collection, mode="overwrite")

    def test_time_series(self, mongo, collection):
        series = {"timeField": "at", "metaField": "of"}
        collection.database.create_collection(collection.name, timeseries=series)
        same = {"_id": 1, "of": {"z": 1, "a": 2}, "at": datetime(2024, 1, 1)}
        rows = rows_of(*(same | {"n": n} for n in range(3)))
        options = {"truncate_times": True}
        assert write(rows.limit(2), mongo, collection, **options) == {"inserted": 2}
        assert write(rows, mongo, collection, **options) == {"inserted": 1, "already_there": 2}
        assert sorted(found["n"] for found in collection.find()) == [0, 1, 2]
        for mode in "overwrite", "upsert", "update", "delete":
            with pytest.raises(hr.UsageError, match="only mode append"):
                write(rows, mongo, collection, mode=mode)

    def test_sharded(self):
        with ShardedCluster() as cluster:
            spread, plain = cluster.client.test.spread, cluster.client.test.plain
            cluster.client.admin.command("shardCollection", spread.full_name, key={"n": "hashed"})
            rows = rows_of(*({"_id": n, "n": n} for n in range(50)))
            assert write(rows, cluster, spread) == {"inserted": 50}
            assert write(rows, cluster, spread) == {"already_there": 50}
            changes = rows_of({"n": 1, "v": 1}, {"n": 50, "v": 2}, {"n": 50, "v": 3})
            counters = write(changes, cluster, spread, mode="upsert", key="n")
            assert counters == {"inserted": 1, "updated": 2}
            assert write(numbered(10, "_id"), cluster, spread, mode="delete") == {"deleted": 10}
            with pytest.raises(hr.UsageError, match="unsharded"):
                write(rows, cluster, spread, mode="overwrite")
            assert spread.count_documents({}) == 41
            for count in 5, 3:
                write(numbered(count), cluster, plain, mode="overwrite")
            assert (plain.count_documents({}), staging(plain)) == (3, [])


class TestAccess:
    @pytest.mark.parametrize("mode", ["append", "overwrite", "upsert"])
    def test_scram_with_the_role_read_write(self, mongo_auth, mode):
        name = unique_name()
        roles = [{"role": "readWrite", "db": "test"}]
        mongo_auth.client.admin.command("createUser", name, pwd="p@ss", roles=roles)
        collection = mongo_auth.client.test[name]
        collection.create_index("n")
        place = f"mongodb://{mongo_auth.address}/{collection.full_name}"
        numbered(3, "_id").write_mongo(place, mode=mode, username=name, password="p@ss")
        assert collection.count_documents({}) == 3

    def test_a_reader_may_not_write(self, mongo_auth):
        with pytest.raises(hr.DeniedError, match='"reader" is not authorized'):
            numbered(1).write_mongo(mongo_auth.uri_for("reader"), "test", unique_name())

    def test_tls(self, tmp_path):
        ours, theirs = self_signed(tmp_path, "server"), self_signed(tmp_path, "client")
        files = [f"--tlsCertificateKeyFile={ours.with_key}", f"--tlsCAFile={theirs.public}"]
        options = {"tlsCAFile": ours.public, "tlsCertificateKeyFile": theirs.with_key}
        with Mongod("--tlsMode=requireTLS", *files, uri_options=options) as server:
            rows = [{"_id": n, "text": "x" * 10_000} for n in range(600)]
            write(rows_of(*rows), server, server.client.test.rows)
            assert stored(server.client.test.rows) == rows

    def test_a_full_disk_is_no_fault_of_the_rows(self, mongo, collection, tmp_path):
        rows = numbered(3).with_options(rejects=tmp_path / "rejects.jsonl")
        with (
            fail_command(mongo, ["insert"], {"times": 1}, errorCode=14031),
            pytest.raises(hr.StorageError, match="14031"),
        ):
            write(rows, mongo, collection)
