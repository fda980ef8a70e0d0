"""No body, signature or secret shows in any output of `pokea dev`, whatever goes wrong."""

import json
import sqlite3
from base64 import b64encode
from contextlib import closing
from dataclasses import replace

import pytest

from harness.dev import Project, status_on
from harness.loopback import HOST, Handler, Server, free_port, http
from harness.senders import alkax, myaza
from harness.wait import eventually

MARKER = "zqxmarker"
KEY = f"{MARKER}-key"
APP_KEY = b64encode(f"{MARKER}-destination-key-{MARKER}".encode()).decode()

CONFIG = """
environment = "test"
sources.kyc.scheme = "myaza"
sources.returns.scheme = "alkax"
sources.keyless.scheme = "alkax"
sources.fenced = {{ scheme = "alkax", allow_ips = ["192.0.2.1"] }}
routes = [
    {{ source = "kyc", types = ["fails"], to = "refusing" }},
    {{ source = "kyc", types = ["fails"], to = "garbling" }},
    {{ source = "kyc", types = ["fails"], to = "silent" }},
    {{ source = "kyc", types = ["fails"], to = "absent" }},
    {{ source = "kyc", types = ["fails"], to = "stateless", reconcile.url = "{url}?q={{/data}}" }},
    {{ source = "kyc", types = ["fails"], to = "cut-off", reconcile.url = "{absent}/{{/data}}" }},
    {{ source = "kyc", types = ["waits"], to = "unkeyed" }},
    {{ source = "kyc", types = ["verification.status_updated"], to = "statuses" }},
]

[destinations]
refusing = {{ url = "{url}/refuse", retries = ["1s"], headers.authorization.secret = "token" }}
garbling = {{ url = "{url}/garble", retries = [] }}
silent = {{ url = "{url}/wait", retries = [], timeout = "1s" }}
absent = {{ url = "{absent}/?token={marker}", retries = [] }}
stateless = {{ url = "{url}", retries = [] }}
cut-off = {{ url = "{url}", retries = [] }}
unkeyed = {{ url = "{url}" }}
statuses = {{ handler = "myaza-status", retries = [] }}
"""
SIGNED_FOR = ["refusing", "garbling", "silent", "absent", "stateless", "cut-off"]


class Indiscreet(Handler):
    """Fails in several ways, each with the marker in its answer."""

    def serve(self):
        self.read_body()
        self.server.signatures += self.headers.get_all("webhook-signature", [])
        if self.path == "/garble":
            self.wfile.write(f"{MARKER}\r\n\r\n".encode())
        elif self.path == "/wait":
            self.rfile.read()
        else:
            status = 500 if self.path == "/refuse" else 200
            self.reply(status, {"retry-after": MARKER, "location": MARKER}, MARKER.encode())

    do_GET = do_POST = serve


class Run:
    """Provokes failures, and keeps every answer and every signature."""

    def __init__(self, project, dev):
        self.project, self.dev, self.answers, self.signatures = project, dev, [], []

    def expect(self, status, webhook, path="kyc"):
        webhook = webhook.with_headers(
            {"Authorization": MARKER, "Cookie": MARKER, "User-Agent": MARKER}
        )
        self.signatures += [value for name, value in webhook.headers.items() if "Signature" in name]
        response = (webhook.post if status == 503 else webhook.send)(
            self.dev.url(f"{path}?{MARKER}")
        )
        assert response.status_code == status
        self.answers.append(f"{response.headers} {response.text}")
        return webhook.id

    def wait_to_read(self, *words):
        for word in words:
            eventually(
                lambda word=word: word in self.project.log.read_text(), f"{word!r} in the output"
            )

    def refusals(self):
        signed = myaza(data=MARKER, keys=[KEY])
        self.expect(401, myaza(data=MARKER, keys=["wrong"]))
        self.expect(401, myaza(data=MARKER, keys=[KEY], age=3_600))
        self.expect(401, myaza(data=MARKER, keys=[KEY] * 17))
        self.expect(401, replace(signed, headers={}))
        self.expect(401, signed.with_headers({"X-Myaza-Signature-V2": f"t={MARKER},v1={MARKER}"}))
        self.expect(401, myaza(MARKER, id=MARKER, keys=["wrong"]))
        self.expect(401, alkax(data=MARKER, key=KEY), "fenced")
        self.expect(400, signed.with_headers({"X-Myaza-Event-Id": MARKER}))
        self.expect(404, signed, MARKER)
        self.expect(413, myaza(data=MARKER * 400_000, keys=[KEY]))
        self.expect(503, alkax(data=MARKER, key=KEY), "keyless")
        self.expect(404, alkax(data=MARKER, key=KEY), f"returns/{MARKER}")
        assert http.request(MARKER, self.dev.url(), content=MARKER).status_code == 405
        post = "POST /webhooks/kyc HTTP/1.1\r\n"
        for broken in (
            MARKER,
            f"{post}{MARKER}",
            f"{post}transfer-encoding: chunked\r\n\r\n{MARKER}",
        ):
            assert status_on(self.dev.connect(f"{broken}\r\n\r\n".encode())) == 400
        self.wait_to_read("signature", "timestamp", "id_mismatch", "too_large", "no_key", "method")

    def troubled_events(self):
        first = self.expect(200, alkax(data=MARKER, key=KEY), "returns")
        self.expect(409, alkax(data=MARKER * 2, id=first, key=KEY), "returns")
        for _ in range(2):
            self.expect(200, myaza(body=b"\xff{" + MARKER.encode(), keys=[KEY]))
        update = json.dumps(
            dict.fromkeys(["verificationId", "status", "changedAt"], MARKER)
        ).encode()
        handled = self.expect(200, myaza("verification.status_updated", body=update, keys=[KEY]))
        waiting = self.expect(200, myaza("waits", MARKER, keys=[KEY]))
        failing = self.expect(200, myaza("fails", MARKER, keys=[KEY]))
        eventually(lambda: len(self.project.attempts(failing)) == 7, "every attempt to fail")
        assert all(attempt["error"] for attempt in self.project.attempts(failing))
        self.project.pokea.wait_for(handled, "dead")
        self.wait_to_read("variant", "held", "unrouted", "unordered", "waiting", "retrying", "dead")
        return [first, handled, waiting, failing]

    def own_faults(self, waiting):
        with (
            closing(sqlite3.connect(self.project.data / "inbox.db", timeout=60)) as database,
            database,
        ):
            damage = "UPDATE items SET data = json_object('event', ?) WHERE instr(data, ?)"
            assert database.execute(damage, [MARKER, waiting]).rowcount == 1
        self.wait_to_read("unreadable")

        self.dev.limit_files_to(100_000)
        self.expect(503, myaza(data=MARKER * 20_000, keys=[KEY]))
        self.wait_to_read("store is unavailable")
        self.dev.limit_files_to(None)

        for keys, words in (
            (f'{{"kyc": {{"{MARKER}": 1}}}}', "unusable_key"),
            (MARKER, "not a JSON"),
        ):
            (self.project.data / "source-keys.json").write_text(keys)
            forged = myaza(data=MARKER, keys=["wrong"])

            def is_reported(forged=forged, words=words):
                return (
                    forged.post(self.dev.url()).status_code == 503
                    and words in self.project.log.read_text()
                )

            eventually(is_reported, f"{words!r} in the output")


@pytest.mark.parametrize("options", [(), ("--json",)], ids=["text", "json"])
def test_no_failure_shows_a_body_a_signature_or_a_key(binaries, tmp_path, options):
    with Server(Indiscreet) as app:
        app.signatures = []
        config = CONFIG.format(url=app.url, absent=f"http://{HOST}:{free_port()}", marker=MARKER)
        keys = dict.fromkeys(["kyc", "returns", "fenced", "token"], KEY)
        project = Project(
            binaries, tmp_path, config, keys | dict.fromkeys(SIGNED_FOR, f"whsec_{APP_KEY}")
        )
        project.set_variables(RUST_LOG="trace", RUST_BACKTRACE="full")
        with project.dev(*options) as dev:
            run = Run(project, dev)
            run.refusals()
            ids = run.troubled_events()
            run.own_faults(waiting=ids[2])
            commands = [
                ["events", "list"],
                ["events", "replay", "--dry-run"],
                ["status"],
                ["doctor"],
            ]
            commands += [["secret", "list", name] for name in ("kyc", "refusing", "token")]
            commands += [["events", "show", id] for id in ids]
            results = [project.pokea.run(*command, *options) for command in commands]

    assert app.signatures
    assert [it.args for it in results if "Usage:" in it.stderr] == []
    secrets = [MARKER, MARKER.encode().hex(), str(list(MARKER.encode()))[1:-1], APP_KEY]
    secrets += [signature[-24:] for signature in run.signatures + app.signatures]
    outputs = [project.log.read_text(), *run.answers, *(it.stdout + it.stderr for it in results)]
    lines = "\n".join(outputs).splitlines()
    assert [line for line in lines if any(secret in line for secret in secrets)] == []
