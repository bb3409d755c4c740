"""Reaching a search cluster: hosts, logins, TLS, signatures and secrets."""

import base64
import signal
import ssl
import subprocess
import sys
import time
import traceback
from hashlib import sha256
from urllib.parse import quote

import pyarrow as pa
import pytest

import headrace as hr
from servers import Answer, Fault, SearchProxy, SecuredElasticsearch, free_port, self_signed

ROWS = [{"n": n} for n in range(5)]
SECRET = "s3cret-t0ken"


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def read(index, **connection):
    rows = hr.read_elasticsearch(index, meta_fields=[], **connection).to_arrow()
    return rows.sort_by("n").to_pylist()


def received(proxy, header):
    assert proxy.requests
    return {tuple(request.headers.get_all(header, ())) for request in proxy.requests}


@pytest.fixture
def filled(search, index):
    search.create(index, {"n": {"type": "long"}})
    search.load(index, ROWS)
    return index


@pytest.fixture(scope="module")
def secured():
    with SecuredElasticsearch() as server:
        server.create("rows", {"n": {"type": "long"}})
        server.load("rows", ROWS)
        yield server


@pytest.fixture
def trusted(secured):
    return {"hosts": secured.url, "ca_certs": secured.certificate}


def test_each_form_of_hosts(search, filled):
    for connection in [
        {"hosts": search.url + "/"},
        {"hosts": search.address},
        {"hosts": ("127.0.0.1",), "port": search.port, "scheme": "http"},
        {"hosts": [{"host": "127.0.0.1", "port": search.port, "scheme": "http"}]},
        {"hosts": {"host": "127.0.0.1", "port": search.port}, "use_ssl": False},
        {"hosts": search.url, "sniff_on_start": False, "retry_on_timeout": True, "timeout": 30},
    ]:
        assert read(filled, **connection) == ROWS
    assert read(f"es+{search.url}/{filled}") == ROWS


def test_a_path_prefix_comes_before_every_path(search_proxy, filled):
    prefixed = []

    def strip(request):
        prefixed.append(request.path.startswith("/behind/"))
        request.path = request.path.removeprefix("/behind")

    search_proxy.before("", None, strip)
    assert read(filled, hosts=search_proxy.address, url_prefix="behind") == ROWS
    assert all(prefixed)


def test_a_node_that_is_down_is_passed_over(search, filled):
    hosts = [f"http://127.0.0.1:{free_port()}", search.url, f"http://127.0.0.1:{free_port()}"]
    assert read(filled, hosts=hosts, max_retries=0) == ROWS
    hr.from_arrow(pa.Table.from_pylist(ROWS)).write_elasticsearch(f"{filled}-copy", hosts=hosts)
    assert read(f"{filled}-copy", hosts=hosts) == ROWS


@pytest.mark.parametrize("fault", [Fault.LOSE_REPLY, Answer(503), Fault.STALL], ids=str)
def test_a_failing_node_gives_way_to_the_next(search, search_proxy, filled, fault):
    search_proxy.before("", None, fault)
    hosts = [search_proxy.url, search.url]
    assert read(filled, hosts=hosts, request_timeout=1) == ROWS
    assert search_proxy.requests


def test_no_node_answers():
    address = f"127.0.0.1:{free_port()}"
    with pytest.raises(hr.UnavailableError, match=address):
        read("rows", hosts=address)


def test_max_retries_and_the_timeout_bound_a_wait(search_proxy, filled):
    search_proxy.before("", None, Fault.STALL)
    with pytest.raises(hr.UnavailableError):
        read(filled, hosts=search_proxy.url, request_timeout=0.2, max_retries=0)
    assert len(search_proxy.requests) == 1


def test_pauses_double_up_to_max_backoff(search_proxy, filled):
    times = []
    search_proxy.before("", None, lambda _: times.append(time.monotonic()) or Answer(503))
    rows = hr.read_elasticsearch(filled, hosts=search_proxy.url, max_retries=3)
    with pytest.raises(hr.UnavailableError):
        rows.with_options(initial_backoff=0.15, max_backoff=0.3).count()
    assert len(times) == 4
    assert times[-1] - times[0] >= 0.15 + 0.3 + 0.3


def test_each_form_of_a_password(secured, trusted, monkeypatch):
    user, password = secured.reader
    in_url = f"https://{user}:{quote(password, safe='')}@{secured.address}"
    for login in [
        {"basic_auth": secured.reader},
        {"basic_auth": encoded(f"{user}:{password}")},
        {"http_auth": [user, password]},
        {"http_auth": f"{user}:{password}"},
        {"username": user, "password": password},
        {"hosts": in_url},
        {"hosts": in_url, "username": "overruled"},
        {"headers": {"Authorization": f"Basic {encoded(f'{user}:{password}')}"}},
    ]:
        assert read("rows", **trusted | login) == ROWS
    monkeypatch.setenv("HEADRACE_ELASTICSEARCH_PASSWORD", password)
    assert read("rows", username=user, **trusted) == ROWS


@pytest.mark.parametrize(
    ("login", "header"),
    [
        ({"api_key": encoded("id:key")}, f"ApiKey {encoded('id:key')}"),
        ({"api_key": "id:key"}, f"ApiKey {encoded('id:key')}"),
        ({"api_key": ("id", "key")}, f"ApiKey {encoded('id:key')}"),
        ({"bearer_auth": "a.b/c="}, "Bearer a.b/c="),
    ],
)
def test_api_keys_and_tokens(search_proxy, filled, login, header):
    assert read(filled, hosts=search_proxy.url, **login) == ROWS
    assert received(search_proxy, "Authorization") == {(header,)}


def test_a_write_logs_in(secured, trusted):
    rows = hr.read_elasticsearch("rows", basic_auth=secured.reader, **trusted)
    rows.write_elasticsearch("copy", basic_auth=secured.admin, **trusted)
    assert secured.documents("copy") == secured.documents("rows")


@pytest.mark.parametrize(
    "login",
    [{}, {"basic_auth": ("reader", SECRET)}, {"api_key": ("id", SECRET)}, {"bearer_auth": SECRET}],
    ids=lambda login: next(iter(login), "none"),
)
def test_a_wrong_login_is_denied(trusted, login):
    with pytest.raises(hr.DeniedError) as caught:
        read("rows", **trusted, **login)
    assert SECRET not in str(caught.value)


def test_a_reader_may_not_write(secured, trusted):
    with pytest.raises(hr.DeniedError, match="reader"):
        hr.from_arrow(pa.Table.from_pylist(ROWS)).write_elasticsearch(
            "rows", basic_auth=secured.reader, **trusted
        )
    assert len(secured.documents("rows")) == len(ROWS)


def test_the_servers_certificate_is_checked(secured, tmp_path):
    login = {"basic_auth": secured.reader}
    for connection in [
        {"hosts": secured.url},
        {"hosts": secured.url, "ca_certs": self_signed(tmp_path, "other").public},
        {"hosts": f"https://localhost:{secured.port}", "ca_certs": secured.certificate},
    ]:
        with pytest.raises(hr.HeadraceError, match="certificate"):
            read("rows", **connection, **login)
    assert read("rows", hosts=secured.address, use_ssl=True, verify_certs=False, **login) == ROWS


def test_a_client_certificate(search, filled, tmp_path):
    server, client, other = (self_signed(tmp_path, name) for name in ("server", "client", "other"))
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=client.public)
    tls.load_cert_chain(server.with_key)
    tls.verify_mode = ssl.CERT_REQUIRED
    with SearchProxy(search.address, tls) as proxy:
        trusted = {"hosts": proxy.url, "ca_certs": server.public, "max_retries": 0}
        for shown in {}, {"client_cert": other.with_key}:
            with pytest.raises(hr.HeadraceError, match=proxy.address):
                read(filled, **trusted, **shown)
        assert not proxy.requests
        assert read(filled, client_cert=client.with_key, **trusted) == ROWS
        apart = {"client_cert": client.public, "client_key": client.public.with_suffix(".key")}
        assert read(filled, **apart, **trusted) == ROWS


def test_a_cloud_id_names_the_host(search, filled, tmp_path):
    """The id puts the deployment before the domain, so "127" and "0.0.1" make this machine."""
    certificate = self_signed(tmp_path, "cloud")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(certificate.with_key)
    with SearchProxy(search.address, tls) as proxy:
        cloud_id = "shop:" + encoded(f"{proxy.address.removeprefix('127.')}$127$kibana")
        assert read(filled, cloud_id=cloud_id, ca_certs=certificate.public) == ROWS
        assert received(proxy, "Host") == {(proxy.address,)}


def test_headers_go_with_every_request(search_proxy, filled):
    headers = {"X-Team": "a b; c", "X-Empty": "", "content-type": "application/json"}
    assert read(filled, hosts=search_proxy.url, headers=headers, opaque_id="nightly") == ROWS
    assert received(search_proxy, "X-Team") == {("a b; c",)}
    assert received(search_proxy, "X-Empty") == {("",)}
    assert received(search_proxy, "X-Opaque-Id") == {("nightly",)}
    assert received(search_proxy, "Content-Type") == {("application/json",)}
    assert "X-Opaque-Id" not in headers


@pytest.mark.parametrize(
    "connection",
    [
        {"headers": {"X-Team": f"{SECRET}\r\nX-Other: b"}},
        {"headers": {"X-Team": f"{SECRET}\n"}},
        {"headers": {"X-Team: a\nX-Other": SECRET}},
        {"bearer_auth": f"{SECRET}\nX-Other: b"},
        {"api_key": f"{SECRET}\n"},
        {"aws_region": "eu-west-1", "aws_session_token": f"{SECRET}\nX-Other: b"}
        | {"aws_access_key_id": "id", "aws_secret_access_key": "key"},
        {"aws_region": "eu-west-1", "aws_access_key_id": "id\n", "aws_secret_access_key": SECRET},
    ],
)
def test_a_line_break_in_a_header_is_refused(search_proxy, connection):
    with pytest.raises(hr.UsageError) as caught:
        read("rows", hosts=search_proxy.url, **connection)
    assert SECRET not in str(caught.value)
    assert not search_proxy.requests


@pytest.mark.parametrize(
    ("connection", "named"),
    [
        ({"sniff_on_start": True}, "sniff_on_start"),
        ({"ssl_context": ssl.create_default_context()}, "ca_certs"),
        ({"ssl_assert_fingerprint": "ab" * 32}, "ssl_assert_fingerprint"),
        ({"http_compress": True}, "http_compress"),
        ({"retry_on_timeout": False}, "retry_on_timeout"),
        ({"no_such_thing": 1}, "no_such_thing"),
        ({"hosts": [{"host": "127.0.0.1", "ca_certs": "a.pem"}]}, "ca_certs"),
        ({"hosts": [9200]}, "hosts"),
        ({"hosts": []}, "hosts"),
        ({"use_ssl": True}, "use_ssl"),
        ({"cloud_id": "shop:" + encoded("0.0.1$127$kibana")}, "cloud_id"),
        ({"basic_auth": SECRET}, "basic_auth"),
        ({"basic_auth": ("a", SECRET, "c")}, "basic_auth"),
        ({"basic_auth": ("a", SECRET), "http_auth": ("b", SECRET)}, "http_auth"),
        ({"basic_auth": ("a", SECRET), "api_key": SECRET}, "api_key"),
        ({"hosts": f"http://a:{SECRET}@127.0.0.1:9", "api_key": SECRET}, "api_key"),
        ({"timeout": 1, "request_timeout": 2}, "timeout"),
    ],
)
def test_what_cannot_be_honoured_is_an_error(search_proxy, connection, named):
    with pytest.raises(hr.UsageError, match=named) as caught:
        read("rows", **{"hosts": search_proxy.url} | connection)
    assert SECRET not in "".join(traceback.format_exception(caught.value))
    assert not search_proxy.requests


@pytest.mark.parametrize("given_as", ["options", "environment", "signer"])
def test_signatures_are_botocores(search, search_proxy, filled, monkeypatch, given_as):
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials
    from opensearchpy import AWSV4SignerAuth

    token = None if given_as == "signer" else "a/session+token=="
    monkeypatch.setenv("AWS_SESSION_TOKEN", "of other keys")
    credentials = Credentials("AKIDEXAMPLE", "not/a+real:secret", token)
    keys = {
        "aws_access_key_id": credentials.access_key,
        "aws_secret_access_key": credentials.secret_key,
        "aws_session_token": credentials.token,
    }
    connection = {"hosts": search_proxy.url, "headers": {"X-Team": "a  b"}}
    if given_as == "signer":
        connection["http_auth"] = AWSV4SignerAuth(credentials, "eu-west-1")
    elif given_as == "options":
        connection |= {"aws_region": "eu-west-1", **keys}
    else:
        connection["aws_region"] = "eu-west-1"
        for name, value in keys.items():
            monkeypatch.setenv(name.upper(), value)
    rows = hr.read_elasticsearch([filled, f"{filled}-é*"], **connection)
    rows.write_elasticsearch(f"{filled}-copy", **connection)
    assert search.documents(f"{filled}-copy") == search.documents(filled)

    signer = SigV4Auth(credentials, "es", "eu-west-1")
    for sent in search_proxy.requests:
        scheme, _, fields = sent.headers["Authorization"].partition(" ")
        parts = dict(field.strip().split("=") for field in fields.split(","))
        signed = {name: sent.headers[name] for name in parts["SignedHeaders"].split(";")}
        assert {"host", "x-amz-date"} <= signed.keys()
        assert signed.get("x-amz-security-token") == sent.headers["X-Amz-Security-Token"] == token
        assert sent.headers["X-Amz-Content-SHA256"] == sha256(sent.body).hexdigest()
        request = AWSRequest(sent.method, search_proxy.url + sent.path, signed, sent.body)
        request.context["timestamp"] = sent.headers["X-Amz-Date"]
        text = signer.string_to_sign(request, signer.canonical_request(request))
        assert (scheme, parts["Credential"]) == ("AWS4-HMAC-SHA256", signer.scope(request))
        assert parts["Signature"] == signer.signature(text, request), sent.path


@pytest.mark.parametrize(
    "login",
    [
        {"basic_auth": ("ada", SECRET)},
        {"api_key": SECRET},
        {"bearer_auth": SECRET},
        {"headers": {"X-Key": SECRET}},
        {"aws_region": "eu-west-1", "aws_access_key_id": "id", "aws_secret_access_key": SECRET},
        "hosts",
        "location",
    ],
    ids=lambda login: login if isinstance(login, str) else next(iter(login)),
)
def test_no_secret_is_shown_or_kept(search_proxy, filled, journals, tmp_path, capfd, login):
    url, place = f"http://ada:{SECRET}@{search_proxy.address}", ""
    if login == "location":
        place, connection = f"es+{url}/", {}
    else:
        connection = {"hosts": url} if login == "hosts" else {"hosts": search_proxy.url, **login}
    rows = hr.read_elasticsearch(place + filled, **connection)
    sink = hr.elasticsearch_sink(f"{place}{filled}-copy", **connection)
    kept = []

    def fail(_):
        kept.extend(path.read_text(errors="replace") for path in journals.glob("*"))
        return Answer(403, {"error": {"type": "security_exception", "reason": "no"}})

    search_proxy.before("_bulk", None, fail)
    with pytest.raises(hr.DeniedError) as caught:
        rows.with_options(summary_json=tmp_path / "summary").write(sink)
    assert kept
    files = [path.read_text() for path in tmp_path.iterdir()]
    shown = "".join([*kept, *files, repr(rows), repr(sink), str(caught.value), *capfd.readouterr()])
    assert SECRET not in shown
    assert encoded(f"ada:{SECRET}") not in shown


@pytest.mark.parametrize("stage", ["", "POST /_search", "_bulk"])
@pytest.mark.parametrize("through", ["command", "python"])
def test_ctrl_c_while_the_server_hangs(command, search_proxy, filled, stage, through):
    search_proxy.before(stage, 1, Fault.STALL)
    source = f"es+{search_proxy.url}/{filled}"
    script = f"import headrace as hr; hr.read_elasticsearch({source!r}).write_elasticsearch"
    arguments, said = {
        "command": ([command, "copy", source, f"{source}-copy"], "cancelled"),
        "python": ([sys.executable, "-c", f"{script}('{source}-copy')"], "KeyboardInterrupt"),
    }[through]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as job:
        try:
            assert search_proxy.stalled.wait(30)
            job.send_signal(signal.SIGINT)
            assert said in job.communicate(timeout=10)[1]  # left alone it would wait for minutes
        finally:
            job.kill()
