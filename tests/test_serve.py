"""The server as a server: who may ask, its limits, and how it starts and stops."""

import json
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, suppress

import pytest
from support.activity_models import small_activity_model
from support.serving import ROW, TOKEN, Client, response_on, saved, served, table_model

import howdah
from howdah.lib.errors import HowdahError
from howdah.lib.serving import listening
from howdah.lib.serving.options import TOKEN_VARIABLE
from howdah.lib.serving.tables import TableAnswerer

BODY = json.dumps(ROW).encode()


def head(length, more=b""):
    return b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n%b\r\n" % (length, more)


def is_dropped(connection):
    with connection, suppress(ConnectionError):
        return connection.recv(1) == b""
    return True


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return saved(table_model(), tmp_path_factory.mktemp("serve") / "model.safetensors")


@pytest.fixture(scope="module")
def client(model):
    with served(model, max_body=1) as client:
        yield client


def test_it_describes_itself(client):
    assert client.get("/health").json() == {"status": "ok"}
    described = client.get("/model").json()
    assert (described["classes"], described["digest"]) == (["low", "mid", "high"], table_model().digest)
    assert [column["name"] for column in described["inputs"]["columns"]] == list(ROW)
    operation = client.get("/openapi.json").json()["paths"]["/predict"]["post"]
    assert client.predictions(json=operation["requestBody"]["content"]["application/json"]["example"])
    assert {"keep", "decimal"} <= {parameter["name"] for parameter in operation["parameters"]}


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("GET", "/predict", 405),
        ("POST", "/model", 405),
        ("GET", "/x", 404),
        ("GET", "/pages/%2e%2e/app.py", 404),
        ("GET", "/pages/%00", 404),
    ],
)
def test_a_wrong_route_names_the_right_one(client, method, path, status):
    response = client.request(method, path)
    assert response.status_code == status and "/predict" in response.json()["error"]


@pytest.mark.parametrize("host", ["rebound.example", "localhost.example:80", "127.0.0.1.example", "[", ""])
def test_without_a_token_another_name_is_refused(client, host):
    assert client.get("/model", headers={"host": host}).status_code == 403
    assert client.refusal(json=ROW, headers={"host": host}).startswith("403 The Host header")


def test_without_a_token_another_site_is_refused(client):
    for origin in ("http://other.example", "null", "http://127.0.0.1:1"):
        assert client.refusal(data=BODY, headers={"origin": origin}).startswith("403 The Origin header")
    for host in ("localhost:9", "[::1]:9", "127.0.0.1"):
        assert client.predictions(data=BODY, headers={"host": host, "origin": f"http://{host}"})


def test_a_token_guards_all_that_tells_of_the_model(model, tmp_path):
    (file := tmp_path / "token").write_text(TOKEN + "\r\n")
    with served(model, token_file=file) as client:
        for given in ("", "Bearer", f"Bearer {TOKEN[:-1]}", f"Bearer {TOKEN}x", f"Basic {TOKEN}", "Bearer é"):
            assert client.refusal(json=ROW, headers={"authorization": given}).startswith("401")
        assert client.get("/model").status_code == 401
        for path in ("/", "/docs", "/health", "/openapi.json"):
            assert (response := client.get(path)).ok and "colour" not in response.text
        assert client.predictions(json=ROW, headers={"authorization": f"bearer {TOKEN}", "host": "a.example"})


def test_another_address_needs_a_token(model, monkeypatch):
    monkeypatch.setattr(listening.socket, "create_server", lambda *_, **__: pytest.fail("it tried to listen"))
    for host in ("0.0.0.0", "::", "0"):
        with pytest.raises(HowdahError, match="needs a token"):
            howdah.serve(model, host=host)
    monkeypatch.setenv(TOKEN_VARIABLE, "hunter2")
    with pytest.raises(HowdahError, match="must be 16 to") as refusal:
        howdah.serve(model, host="0.0.0.0")
    assert "hunter2" not in str(refusal.value)


def test_a_port_in_use_is_named(model, client):
    port = int(client.url.rpartition(":")[2])
    with pytest.raises(HowdahError, match=f"Port {port} is in use"):
        howdah.serve(model, port=port)


def test_an_oversized_body_is_refused_however_it_comes(client):
    expected = "413 The body is over the limit of 1 MiB, the server's --max-body."
    assert client.refusal(data=b" " * (8 << 20)) == expected
    assert client.refusal(data=(b" " * 65_536 for _ in range(17))) == expected
    with client.connect(head(10**15)) as connection:  # before any of it is sent
        assert response_on(connection).startswith("413")
    assert client.predictions(data=iter([BODY[:9], BODY[9:].ljust(2**20 - 9)]))


def test_endless_headers_are_refused(client):
    with client.connect(b"GET /health HTTP/1.1\r\nHost: localhost\r\nX: " + b"x" * 66_000) as connection:
        assert response_on(connection) == "400 The headers are over the limit of 64 KiB."


def test_slow_clients_are_dropped(model):
    with served(model, timeout=0.3) as client:
        silent, in_headers = client.connect(), client.connect(b"GET /health HTTP/1.1\r\nHost")
        with client.connect(head(len(BODY)) + BODY[:5]) as in_body:
            assert response_on(in_body).startswith('408 {"error":"The body did not arrive')
        assert is_dropped(silent) and is_dropped(in_headers)
        asking = b"GET /swagger/swagger-ui-bundle.js HTTP/1.1\r\nHost: localhost\r\n\r\n"
        with client.connect(asking * 20) as not_reading, pytest.raises(ConnectionError):
            for _ in range(2_000):
                not_reading.sendall(b"\r\n")
                threading.Event().wait(0.01)


def test_connections_are_limited(model):
    health = b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"
    with served(model, max_connections=2) as client, ExitStack() as held:
        for _ in range(2):
            assert response_on(held.enter_context(client.connect(health))).startswith("200")
        with client.connect(health) as third:
            assert response_on(third).startswith("503") and is_dropped(third)
        for _ in range(2):
            held.enter_context(client.connect())
        assert is_dropped(client.connect())


def test_a_slow_file_holds_up_only_other_files_and_few_may_wait(model, monkeypatch):
    began, may_end = threading.Event(), threading.Event()
    monkeypatch.setattr(TableAnswerer, "answer_file", lambda *_: [began.set(), may_end.wait(60)])
    with served(model, max_body=2**-6) as client, ThreadPoolExecutor(9) as pool, ExitStack() as held:
        held.callback(may_end.set)
        waiting = [held.enter_context(client.connect(head(2**14) + b"x" * 2**14))]
        assert began.wait(60)
        assert client.get("/health").ok and client.predictions(json=ROW)
        waiting += [held.enter_context(client.connect(head(2**14) + b"x" * 2**14)) for _ in range(8)]
        responses = [pool.submit(response_on, each) for each in waiting]
        assert next(as_completed(responses)).result().startswith('503 {"error":"The server is busy')
        may_end.set()
        assert sorted(each.result()[:3] for each in responses) == ["200"] * 8 + ["503"]
        assert client.predictions(data=b"x" * 2**14)


@pytest.mark.parametrize(("kind", "number"), [("table", signal.SIGTERM), ("activity", signal.SIGINT)])
def test_the_command_finishes_a_request_in_flight_and_needs_no_pytorch(
    model, tmp_path, monkeypatch, kind, number
):
    model = model if kind == "table" else saved(small_activity_model(), tmp_path / "model")
    body = BODY if kind == "table" else json.dumps({"samples": [[0, 0, 9.8]] * 200}).encode()
    monkeypatch.setenv(TOKEN_VARIABLE, TOKEN)
    program = "import sys; sys.modules['torch'] = None; from howdah.cli.main import main; main()"
    command = [sys.executable, "-c", program, "serve", model, "--port", "0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            announced = json.loads(line := server.stdout.readline())
            assert (announced["kind"], announced["needs_token"]) == (kind, True) and TOKEN not in line
            client = Client(announced["url"])
            asking = head(len(body), b"Expect: 100-continue\r\nAuthorization: Bearer %b\r\n" % TOKEN.encode())
            with client.connect() as idle, client.connect(asking) as in_flight:
                assert in_flight.recv(100).startswith(b"HTTP/1.1 100")
                server.send_signal(number)
                assert is_dropped(idle)
                in_flight.sendall(body)
                assert response_on(in_flight).startswith('200 {"predictions":[{')
            assert (server.communicate(timeout=60), server.returncode) == (("", ""), 0)
        finally:
            server.kill()
