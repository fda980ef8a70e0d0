"""The real HTTP client, against destinations and APIs that misbehave."""

import gzip
import ssl
import subprocess
from contextlib import ExitStack

import pytest

from harness.destination import Destination
from harness.dev import KEYS, Project
from harness.loopback import HOST, Handler, Server
from harness.senders import myaza
from harness.wait import eventually

MAX_STATE = 128 * 1024
REDIRECTS = ["301", "302", "303", "307", "308"]
STALLS = ["stall-short", "stall-long", "stall-chunked", "endless", "broken"]


class Unruly(Handler):
    """The path's last part says how it answers."""

    def serve(self):
        self.read_body()
        match self.path.rpartition("/")[2]:
            case status if status in REDIRECTS:
                self.reply(int(status), {"location": f"{self.server.elsewhere}/moved"})
            case "largest":
                self.reply(200, {}, b"{}".ljust(MAX_STATE))
            case "too-large":
                self.reply(200, {}, b"{}".ljust(MAX_STATE + 1))
            case "gzip":
                bomb = gzip.compress(b" " * 10_000_000 + b"{}")
                self.reply(200, {"content-encoding": "gzip"}, bomb)
            case "endless":
                self.begin("connection: close")
                while True:
                    self.wfile.write(b" " * 65_536)
            case "broken":
                self.begin("content-length: 10")
            case "stall-short":
                self.stall("content-length: 10")
            case "stall-long":
                self.stall("content-length: 99999999")
            case "stall-chunked":
                self.stall("transfer-encoding: chunked")

    def begin(self, framing):
        self.close_connection = True
        self.wfile.write(f"HTTP/1.1 200 OK\r\n{framing}\r\n\r\n".encode())

    def stall(self, framing):
        self.begin(framing)
        self.rfile.read()

    do_GET = do_POST = serve


class Secure(Destination):
    """Has a self-signed certificate for one address."""

    def __init__(self, folder, name, address):
        self.certificate, key = folder / f"{name}.pem", folder / f"{name}.key"
        new = (
            "openssl req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256"
            f" -subj /CN={name} -addext subjectAltName=IP:{address}"
            " -addext basicConstraints=CA:FALSE"
        )
        files = ["-keyout", key, "-out", self.certificate]
        subprocess.run([*new.split(), *files], check=True, capture_output=True)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(self.certificate, key)
        self.refusals = []
        super().__init__()
        self.url = self.url.replace("http:", "https:")

    def finish_request(self, request, client_address):
        try:
            secured = self.tls.wrap_socket(request, server_side=True)
        except OSError as refusal:
            self.refusals.append(refusal)
        else:
            with secured:
                super().finish_request(secured, client_address)


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")
    addresses = {"trusted": HOST, "untrusted": HOST, "misnamed": "127.0.0.2"}
    with ExitStack() as cleanup:
        yield {
            name: cleanup.enter_context(Secure(folder, name, it)) for name, it in addresses.items()
        }


@pytest.fixture(scope="module")
def attempt(binaries, tmp_path_factory, app, secure):
    """Sends an event of a type that names its route, and gives its id and its one attempt."""
    folder = tmp_path_factory.mktemp("dev")
    with Server(Unruly) as unruly:
        unruly.elsewhere = app.url
        urls = {name: f"{unruly.url}/{name}" for name in REDIRECTS + STALLS}
        urls |= {name: server.url for name, server in secure.items()}
        urls |= {"reconciled": app.url, "impatient": app.url}
        config = 'environment = "test"\nsources.kyc.scheme = "myaza"\n'
        for name, url in urls.items():
            timeout = "1s" if name == "impatient" else "60s"
            config += f'[destinations.{name}]\nurl = "{url}"\nretries = []\ntimeout = "{timeout}"\n'
            config += f'[[routes]]\nsource = "kyc"\ntypes = ["{name}"]\nto = "{name}"\n'
            if url == app.url:
                config += f'reconcile.url = "{unruly.url}/{{/data}}"\n'
        project = Project(
            binaries, folder, config, {"kyc": KEYS["kyc"]} | dict.fromkeys(urls, KEYS["app"])
        )
        roots = folder / "roots.pem"
        roots.write_text(
            "".join(secure[it].certificate.read_text() for it in ("trusted", "misnamed"))
        )
        project.set_variables(SSL_CERT_FILE=str(roots))

        with project.dev() as dev:

            def attempt(route, answer=None):
                webhook = myaza(route, answer)
                assert webhook.send(dev.url()).status_code == 200
                [only] = eventually(lambda: project.attempts(webhook.id), "an attempt")
                return webhook.id, (only["status"], only["error"])

            yield attempt


@pytest.mark.parametrize("status", REDIRECTS)
def test_no_redirect_is_followed(attempt, app, status):
    assert attempt(status)[1] == (int(status), "redirect")
    assert attempt("reconciled", status)[1] == (int(status), "reconcile_redirect")
    assert "/moved" not in [request.path for request in app.requests]


@pytest.mark.parametrize("stall", STALLS)
def test_a_200_counts_whatever_becomes_of_its_body(attempt, stall):
    assert attempt(stall)[1] == (200, None)


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        ("largest", None),
        ("too-large", "reconcile_too_large"),
        ("endless", "reconcile_too_large"),
        ("gzip", "reconcile_not_json"),
        ("broken", "reconcile_network"),
    ],
)
def test_a_reconcile_reply_is_used_only_whole_and_within_its_limit(attempt, app, answer, error):
    id, (_, found) = attempt("reconciled", answer)
    assert (found, len(app.attempts(id))) == (error, 0 if error else 1)


def test_a_reconcile_reply_that_stalls_ends_with_the_attempts_time(attempt):
    assert attempt("impatient", "stall-short")[1] == (None, "timeout")


def test_a_trusted_certificate_is_accepted(attempt):
    assert attempt("trusted")[1] == (200, None)


@pytest.mark.parametrize("name", ["untrusted", "misnamed"])
def test_any_other_certificate_gets_nothing(attempt, secure, name):
    assert attempt(name)[1] == (None, "connect")
    eventually(lambda: secure[name].refusals, "the handshake to fail")
    assert secure[name].requests == []
