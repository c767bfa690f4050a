import socket
from contextlib import ExitStack

import numpy as np
import openai
import pytest
from websockets.exceptions import InvalidStatus

from paddle_u2.server.guards import Access
from tests.server.clients import END, as_file, ask, close_code, start

LOCAL, PUBLIC = Access("127.0.0.1"), Access("0.0.0.0", "secret", hosts=["ASR.example"])


@pytest.mark.parametrize(
    ("host", "local", "public"),
    [
        ("localhost:8090", True, True),
        ("127.0.0.1", True, True),
        ("[::1]:8090", True, True),
        ("192.0.2.1:8090", False, True),
        ("asr.example", False, True),
        ("localhost.example", False, False),
        ("127.0.0.1.example", False, False),
        ("[", False, False),
        ("", False, False),
    ],
)
def test_which_host_headers_are_known(host, local, public):
    assert (LOCAL.knows(host), PUBLIC.knows(host)) == (local, public)


def test_foreign_hosts_and_origins_are_refused(server):
    assert server.request("/", Host="other.example").status == 403
    assert server.request("/", Origin=server.page.rstrip("/")).status == 200
    for origin in ("http://other.example", "null", "http://127.0.0.1:1"):
        assert server.request("/v1/audio/transcriptions", "POST", Origin=origin).status == 403
        with pytest.raises(InvalidStatus, match="403"), server.connect(origin=origin):
            pass


def test_a_named_origin_is_let_in(serve):
    origin = "https://app.example"
    server = serve(Access("127.0.0.1", origins=[origin]))
    with server.connect(origin=origin) as client:
        assert start(client)["status"] == "ok"
    for asker, allowed in (origin, origin), ("https://other.example", None):
        asking = {"Origin": asker, "Access_Control_Request_Method": "POST"}
        response = server.request("/v1/audio/transcriptions", "OPTIONS", **asking)
        assert response.getheader("Access-Control-Allow-Origin") == allowed


def test_all_but_the_page_and_health_need_the_token(serve):
    server, file = serve(Access("127.0.0.1", "secret")), as_file(np.zeros(100))
    for path in ("/", "/health", "/static/page.js", "/metrics?token=secret"):
        assert server.request(path).status == 200
    for query in ("", "?token=", "?token=secre", "?token=%C3%A9"):
        assert server.request(f"/metrics{query}").status == 401
        with pytest.raises(InvalidStatus, match="401"), server.connect(query):
            pass
    with pytest.raises(openai.AuthenticationError):
        server.audio("wrong").transcriptions.create(model="any", file=bytes(20_000_000))
    assert server.audio("secret").transcriptions.create(model="any", file=file).text == ""


@pytest.mark.parametrize(
    "path", ["/static/../app.py", "/static/%2e%2e/app.py", "/static/../metrics", "/docs"]
)
def test_only_the_pages_files_are_served(server, path):
    assert server.request(path).status == 404


def test_connections_are_limited_in_number(serve):
    server = serve(connections=2)
    with server.connect() as first, server.connect():
        with pytest.raises(ConnectionError):
            server.request("/health")
        start(first)
        assert ask(first, END)["signal"] == "finished"


def test_a_connection_that_sends_no_request_is_dropped(serve):
    server = serve()
    with ExitStack() as stack:
        clients = [
            stack.enter_context(socket.create_connection(("127.0.0.1", server.port), 30))
            for _ in range(2)
        ]
        clients[0].sendall(b"GET / HTTP/1.1\r\nHost: loc")
        server.limit(idle_seconds=0.1)
        assert [each.recv(1) for each in clients] == [b"", b""]


@pytest.mark.parametrize("path", ["/", "/static/index.html", "/static//index.html"])
def test_the_page_has_its_policy_at_every_path(server, path):
    assert "default-src 'self'" in server.request(path).getheader("Content-Security-Policy")


def test_clients_mistakes_are_not_logged(server, caplog):
    form = {"Content_Type": "multipart/form-data; boundary=b"}
    assert server.request("/v1/audio/transcriptions", "POST", "nonsense", **form).status == 400
    with socket.create_connection(("127.0.0.1", server.port), 30) as client:
        client.sendall(b"\x16\x03\x01 as if it were TLS\r\n\r\n")
        assert client.recv(100).startswith(b"HTTP/1.1 400")
    with server.connect() as client:
        client.send(b"\xff", text=True)
        assert close_code(client) == 1007
    assert not caplog.records
