"""Reaching a MongoDB server: logins, TLS, the line that each failure gives, and Ctrl-C."""

import signal
import socket
import subprocess

import pytest

import headrace as hr
from conftest import unique_name
from mongo_support import fail_command, fill, numbers, read
from servers import Fault, Mongod, free_port, self_signed

SECRET = "hunter2"


@pytest.fixture
def failure(cli, tmp_path):
    """Copies from a location, checks that this fails cleanly, and gives the line that says why."""

    def run(location, *arguments, status=1, env=None):
        done = cli("copy", location, tmp_path / "out", *arguments, env=env)
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (status, "", 1)
        assert SECRET not in done.stderr
        assert list(tmp_path.iterdir()) == []
        return done.stderr

    return run


@pytest.fixture(scope="module")
def guarded(mongo_auth):
    collection = mongo_auth.client.test[unique_name()]
    fill(collection, range(3))
    return collection


def test_unreachable_server(failure):
    address = f"127.0.0.1:{free_port()}"
    line = failure(f"mongodb://me:{SECRET}@{address}/shop.orders")
    assert f"mongodb://{address}/shop.orders: cannot reach the server" in line
    assert "refused" in line


def test_server_that_never_answers(failure):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        location = f"mongodb://127.0.0.1:{silent.getsockname()[1]}/shop.orders"
        assert "timeout" in failure(f"{location}?serverSelectionTimeoutMS=200")


def test_wrong_replica_set(failure, mongo):
    assert "replicaSet" in failure(f"{mongo.uri}/shop.orders?replicaSet=other")


def test_missing_collection(failure, mongo):
    assert 'the database "shop" has no collection "orders"' in failure(f"{mongo.uri}/shop.orders")


@pytest.mark.parametrize(
    ("location", "complaint"),
    [
        ("mongodb://me:{secret}@{address}", "no collection is named"),
        ("mongodb://me:{secret}@{address}/shop", "no collection is named"),
        ("mongodb://me:1/{secret}@{address}/shop.orders", "%2F"),
        ("mongodb://me:1?{secret}@{address}/shop.orders", "%3F"),
        ("mongodb://me:@{secret}@{address}/shop.orders", "%40"),
        ("mongodb://me:{secret}%@{address}/shop.orders", "percent-encode"),
        ("mongodb://{address}/shop.orders?tls=perhaps", "tls"),
    ],
)
def test_malformed_location(failure, mongo, location, complaint):
    assert complaint in failure(location.format(secret=SECRET, address=mongo.address), status=2)


def test_wrong_password(failure, mongo_auth, guarded):
    wrong = mongo_auth.uri_for("reader", SECRET)
    assert 'cannot log in as "reader"' in failure(f"{wrong}/{guarded.full_name}")


def test_no_login(failure, mongo_auth, guarded):
    assert "demands a login" in failure(f"mongodb://{mongo_auth.address}/{guarded.full_name}")


def test_missing_right(failure, mongo_auth):
    fill(mongo_auth.client.private[name := unique_name()], range(3))
    line = failure(f"{mongo_auth.uri_for('reader')}/private.{name}")
    assert 'the user "reader" is not authorized' in line


def test_snapshot_of_a_lone_server(failure, mongo_auth, guarded):
    line = failure(f"{mongo_auth.uri}/{guarded.full_name}", "--snapshot", status=2)
    assert "needs a replica set" in line


@pytest.mark.parametrize("query", ["", "?authMechanism=SCRAM-SHA-1", "?authSource=admin"])
def test_login_from_the_environment(cli, mongo_auth, guarded, query):
    password = mongo_auth.users["reader"][0]
    login = {"HEADRACE_MONGODB_USERNAME": "reader", "HEADRACE_MONGODB_PASSWORD": password}
    done = cli("count", f"mongodb://{mongo_auth.address}/{guarded.full_name}{query}", env=login)
    assert (done.stdout, done.stderr) == ("3\n", "")


def test_the_location_has_the_last_word_on_the_login(mongo_auth, guarded):
    names = {"database": "test", "collection": guarded.name}
    password = mongo_auth.users["reader"][0]
    whole = hr.read_mongo(mongo_auth.uri_for("reader"), **names, username="me", password="no")
    half = hr.read_mongo(f"mongodb://reader@{mongo_auth.address}", **names, password=password)
    assert whole.count() == half.count() == 3


def test_user_of_the_data_with_a_right_to_one_collection(mongo_auth, guarded):
    name, test = unique_name(), mongo_auth.client.test
    right = {"resource": {"db": "test", "collection": guarded.name}, "actions": ["find"]}
    test.command("createRole", name, privileges=[right], roles=[])
    test.command("createUser", name, pwd=SECRET, roles=[name])
    uri = f"mongodb://{name}:{SECRET}@{mongo_auth.address}"
    assert numbers(hr.read_mongo(f"{uri}/{guarded.full_name}", parallelism=2)) == [0, 1, 2]
    assert numbers(hr.read_mongo(f"{uri}/test", "test", guarded.name, split_by="_id")) == [0, 1, 2]
    with pytest.raises(hr.errors.DeniedError, match="authSource"):
        hr.read_mongo(uri, "test", guarded.name).count()


def test_connection_lost_in_a_login_is_no_wrong_password(mongo_auth, guarded):
    with fail_command(mongo_auth, ["saslContinue"], {"times": 1}, closeConnection=True):
        assert numbers(read(mongo_auth, guarded)) == [0, 1, 2]


class TestTls:
    @pytest.fixture(scope="class")
    @classmethod
    def certificates(cls, tmp_path_factory):
        folder = tmp_path_factory.mktemp("certificates")
        return {name: self_signed(folder, name) for name in ("server", "client")}

    @pytest.fixture(scope="class")
    @classmethod
    def server(cls, certificates):
        ours, theirs = certificates["server"], certificates["client"]
        files = [f"--tlsCertificateKeyFile={ours.with_key}", f"--tlsCAFile={theirs.public}"]
        options = {"tlsCAFile": ours.public, "tlsCertificateKeyFile": theirs.with_key}
        with Mongod("--tlsMode=requireTLS", *files, uri_options=options) as server:
            server.client.test.rows.insert_many({"n": n, "text": "x" * 10_000} for n in range(300))
            yield server

    @pytest.fixture
    def location(self, server):
        return server.uri.replace("/?", "/test.rows?")

    def test_both_sides_show_certificates(self, location):
        assert numbers(hr.read_mongo(location, override_num_blocks=3)) == list(range(300))

    def test_unknown_authority(self, failure, location):
        assert "certificate" in failure(location.replace("server.crt", "client.crt"))

    def test_wrong_host_name(self, failure, location):
        location = location.replace("127.0.0.1", "localhost")
        assert "certificate" in failure(location)
        assert hr.read_mongo(f"{location}&tlsAllowInvalidHostnames=true").count() == 300

    def test_missing_file(self, failure, location):
        assert "tlsCAFile" in failure(location.replace("server.crt", "absent.crt"))

    def test_forgotten(self, failure, server):
        assert "tls=true" in failure(f"mongodb://{server.address}/test.rows")


def assert_interrupts(command, location, target, wait):
    query = ["--aggregate-options", '{"batchSize": 5}', "--splits", "8", "--threads", "8"]
    with subprocess.Popen(
        [command, "copy", location, target, *query], stderr=subprocess.PIPE
    ) as job:
        try:
            wait()
            job.send_signal(signal.SIGINT)
            # Left alone it would wait for a minute or more. The bound allows for a busy machine.
            assert b"cancelled" in job.communicate(timeout=5)[1]
        finally:
            job.kill()
    assert not target.exists()


@pytest.mark.parametrize("stage", ["listCollections", "getMore"])
def test_ctrl_c_while_the_server_hangs(command, proxy, collection, tmp_path, stage):
    fill(collection, range(1000))
    proxy.before(stage, 1, lambda _: Fault.STALL)
    location = f"mongodb://{proxy.address}/{collection.full_name}?connectTimeoutMS=60000"
    assert_interrupts(command, location, tmp_path / "out", lambda: proxy.stalled.wait(30))


@pytest.mark.parametrize("tls", ["false", "true"])
def test_ctrl_c_while_connecting(command, tmp_path, tls):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port, accepted = silent.getsockname()[1], []
        location = f"mongodb://127.0.0.1:{port}/shop.orders?connectTimeoutMS=60000&tls={tls}"
        silent.settimeout(30)
        assert_interrupts(
            command, location, tmp_path / "out", lambda: accepted.append(silent.accept())
        )
        accepted[0][0].close()
