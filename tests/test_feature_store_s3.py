"""The store on a real S3 server, with a proxy for the faults of a commit."""

import pytest
from pyarrow import fs

from servers import Answer, Fault, SearchProxy
from servers.minio import ACCESS_KEY, SECRET_KEY
from store_support import Store, docs

pytestmark = pytest.mark.unsanitized

COMMIT = r"PUT .*/_log/"


@pytest.fixture
def store(cli, s3):
    return Store(cli, f"{s3.url}/a b+é")


@pytest.fixture
def proxy(s3_server):
    with SearchProxy(s3_server.address) as proxy:
        yield proxy


def files(s3):
    found = s3.filesystem.get_file_info(fs.FileSelector(s3.name, recursive=True))
    return [info.path for info in found if info.is_file]


def test_a_lost_reply_and_a_busy_server_make_one_commit(store, proxy):
    proxy.before(COMMIT, 1, Answer(409))
    proxy.before(COMMIT, 2, Fault.LOSE_REPLY)
    store.write(docs([1]), endpoint=proxy.url)
    assert len(proxy.sent(COMMIT)) == 3
    assert store.log() == [(1, "a")]


def test_a_writer_that_loses_the_race_commits_next(store, proxy):
    proxy.before(COMMIT, 1, lambda _: store.write(docs([1], "first")))
    store.write(docs([1], "second"), endpoint=proxy.url)
    assert store.log() == [(1, "first"), (1, "second")]


def test_a_commit_that_may_have_been_made_keeps_its_files(store, proxy):
    proxy.before(COMMIT, None, Fault.LOSE_REPLY)
    done = store.try_write(docs([1]), endpoint=proxy.url, max_retries=0)
    assert done.returncode == 1 and "may have been made" in done.stderr
    assert store.log() == [(1, "a")]


def test_a_writer_whose_files_a_compaction_removed_cannot_commit(store, proxy, s3):
    proxy.before(COMMIT, 1, lambda _: store.ask("compact", retain_hours=0) and None)
    done = store.try_write(docs([1]), endpoint=proxy.url)
    assert done.returncode == 1 and "longer retention" in done.stderr
    assert [commit["operation"] for commit in store.ask("history")] == ["clean"]
    assert not [path for path in files(s3) if path.endswith(".parquet")]


def test_a_server_that_ignores_the_condition_is_refused(store, proxy, s3):
    proxy.before("PUT", None, lambda request: request.headers.__delitem__("If-None-Match"))
    done = store.try_write(docs([1]), endpoint=proxy.url)
    assert done.returncode == 1 and "ignores If-None-Match" in done.stderr
    assert len(files(s3)) == 1


def test_keys_in_the_url_are_used_and_never_stored(cli, s3, s3_server, monkeypatch):
    for variable in "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_ENDPOINT_URL":
        monkeypatch.delenv(variable)
    query = f"?region=us-east-1&scheme=http&endpoint_override={s3_server.address}"
    store = Store(cli, f"s3://{ACCESS_KEY}:{SECRET_KEY}@{s3.name}{query}")
    store.write(docs([1]))
    assert store.texts() == {1: "a"}
    done = store.try_read("absent")
    assert "no feature" in done.stderr and SECRET_KEY not in done.stderr
    for path in files(s3):
        assert SECRET_KEY.encode() not in s3.filesystem.open_input_file(path).read()
