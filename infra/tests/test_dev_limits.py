"""What is past a limit is refused, and what is only odd gets through, all under a memory cap."""

import gzip
import hmac
import json
import resource
import shutil
import sqlite3
import threading
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from itertools import repeat

import pytest

from harness.bodies import MAX_BODY, ODD_BODIES
from harness.destination import Destination
from harness.dev import KEYS, MEMORY_CAP, Project, status_on
from harness.limits import KIB, MIB, around
from harness.loopback import Handler, Server, http
from harness.senders import MYAZA_KEY, Webhook, myaza, new_id
from harness.wait import eventually

FORM = "application/x-www-form-urlencoded"
POST = b"POST /webhooks/kyc HTTP/1.1\r\nhost: localhost\r\n"

CONFIG = """
environment = "test"
sources.kyc.scheme = "myaza"
sources.plain.scheme = "plain"
sources.shaped.scheme = "plain"
sources.batches.scheme = "batches"
sources.sms = {{ scheme = "twilio", url = "https://hooks.example.com/webhooks/sms" }}
sources.files.scheme = "dropbox"
sources.chat.scheme = "slack"
sources.cms.scheme = "listed"
sources.ordered = {{ scheme = "plain", order = {{ key = "/entity", version = "/version" }} }}
destinations.app = {{ url = "{url}", timeout = "60s", retries = []{limits} }}
routes = [
    {{ source = "kyc", to = "app" }},
    {{ source = "plain", to = "app" }},
    {{ source = "ordered", to = "app" }},
    {{ source = "shaped", to = "app", transform = 'if .size then "x" * .size else . end' }},
    {{ source = "batches", types = ["wanted"], to = "app" }},
]
schemes.plain = {{ extends = "myaza", require = [], id = "/id" }}
schemes.listed = {{ signature = "header:S", signed = "{{pairs}}{{body}}", pairs.listed_in = "L" }}
schemes.batches = {{ extends = "myaza", require = [], id = "/id", type = "/event", items = "body" }}
"""


@pytest.fixture(scope="module")
def new_project(binaries, tmp_path_factory):
    sources = ("kyc", "plain", "shaped", "ordered", "batches", "sms", "files", "chat", "cms")
    keys = dict.fromkeys(sources, MYAZA_KEY) | {"app": KEYS["app"]}
    return lambda url, limits="": Project(
        binaries, tmp_path_factory.mktemp("dev"), CONFIG.format(url=url, limits=limits), keys
    )


@pytest.fixture(scope="module")
def project(new_project, app):
    return new_project(app.url)


@pytest.fixture(scope="module")
def dev(project):
    with project.dev() as dev:
        yield dev


def of_size(size):
    id = new_id()
    return myaza(id=id, body=(b'{"id":"%b","event":"large"}' % id.encode()).ljust(size))


def test_the_largest_body_is_delivered_and_one_byte_more_gets_413(dev, app):
    largest = of_size(MAX_BODY)
    assert len(largest.body) == MAX_BODY
    assert largest.send(dev.url()).status_code == 200
    assert app.wait_for(largest.id).body == largest.body
    assert of_size(MAX_BODY + 1).send(dev.url()).status_code == 413


def test_a_huge_body_gets_413_without_being_waited_for_or_kept(dev):
    assert status_on(dev.connect(POST + b"content-length: 99999999999\r\n\r\n")) == 413
    chunks = repeat(bytes(MIB), MEMORY_CAP // MIB + 1)
    assert http.post(dev.url(), content=chunks).status_code == 413


@pytest.mark.parametrize(("count", "status"), [(16, 200), (17, 401), (800, 401)])
def test_a_header_may_carry_sixteen_signatures(dev, count, status):
    webhook = myaza(keys=[*["old"] * (count - 1), MYAZA_KEY])
    assert webhook.send(dev.url()).status_code == status


@pytest.mark.parametrize(("fields", "fits"), around(10_000))
def test_a_signed_form_may_have_ten_thousand_fields(dev, fields, fits):
    names = [f"f{n:06}" for n in range(fields)]
    signed = "https://hooks.example.com/webhooks/sms" + "".join(f"{name}v" for name in names)
    signature = b64encode(hmac.digest(MYAZA_KEY.encode(), signed.encode(), "sha1")).decode()
    body = "&".join(f"{name}=v" for name in names).encode()
    headers = {"Content-Type": FORM, "X-Twilio-Signature": signature}
    assert Webhook("", body, headers).send(dev.url("sms")).status_code == (200 if fits else 401)


@pytest.mark.parametrize(("count", "fits"), around(64))
def test_a_request_may_list_64_signed_headers(dev, count, fits):
    body, names = new_id().encode(), ["a", *["b"] * (count - 1)]
    signed = "&".join(f"{name}=v" for name in names).encode() + body
    signature = hmac.new(MYAZA_KEY.encode(), signed, "sha256").hexdigest()
    headers = {"A": "v", "B": "v", "L": ",".join(names), "S": signature}
    assert Webhook("", body, headers).send(dev.url("cms")).status_code == (200 if fits else 401)


@pytest.mark.parametrize(("size", "fits"), around(2 * KIB))
def test_a_handshake_repeats_two_kib(dev, size, fits):
    answer = http.get(dev.url("files"), params={"challenge": "c" * size})
    assert (answer.status_code, "c" * size in answer.text) == (200 if fits else 401, fits)


@pytest.mark.parametrize(("size", "fits"), around(KIB))
def test_an_unsigned_handshake_may_have_one_kib(dev, size, fits):
    check = Webhook("", b"ssl_check=1&token=".ljust(size, b"t"), {"Content-Type": FORM})
    assert check.send(dev.url("chat")).status_code == (200 if fits else 401)


@pytest.mark.parametrize(("count", "fits"), around(256))
def test_a_request_may_have_256_headers(dev, count, fits):
    # `POST` has one header. A request that fits is refused only for its signature.
    head = POST + b"a: b\r\n" * (count - 1) + b"\r\n"
    assert status_on(dev.connect(head)) == (401 if fits else 431)


@pytest.mark.parametrize(("size", "status"), [(64, 401), (65, 431), (100, 431)])
def test_a_requests_head_may_have_64_kib(dev, size, status):
    head = (POST + b"a: ").ljust(size * KIB - 4, b"b") + b"\r\n\r\n"
    assert status_on(dev.connect(head)) == status


def test_idle_and_slow_callers_are_cut_off_and_a_sender_gets_its_turn(dev, app):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    slow = [dev.connect(POST + b"content-length: 3000000\r\n\r\n{") for _ in range(300)]
    idle = [dev.connect(start) for start in [b"", POST + b"a: " + b"b" * 60_000] * 400]

    webhook = myaza()
    assert webhook.send(dev.url()).status_code == 200
    app.wait_for(webhook.id)
    assert {status_on(connection) for connection in idle} == {None}
    assert {status_on(connection) for connection in slow} == {408}


class Sluggish(Server):
    """Reads no large body until `opened` is set, and keeps no body."""

    def __init__(self):
        self.opened, self.waiting, self.sizes = threading.Event(), [], {}
        super().__init__(Weigher)


class Weigher(Handler):
    def do_POST(self):
        if int(self.headers["content-length"]) == MAX_BODY:
            self.server.waiting.append(self.headers["pokea-event-id"])
            self.server.opened.wait()
        self.server.sizes[self.headers["pokea-event-id"]] = len(self.read_body())
        self.reply(200, {})


def test_more_large_bodies_than_fit_in_memory_are_all_delivered(new_project):
    count = MEMORY_CAP // MAX_BODY + 10
    with Sluggish() as app:
        project = new_project(app.url, ", concurrency = 200")
        project.pokea("pause", "app")
        with project.dev() as dev, ThreadPoolExecutor(48) as pool:
            answers = pool.map(
                lambda _: of_size(MAX_BODY).send(dev.url()).status_code, range(count)
            )
            assert set(answers) == {200}
            project.pokea("resume", "app")
            eventually(
                lambda: len(app.waiting) >= 20,
                "the large bodies to fill the worker's memory budget",
            )

            ordinary = myaza()
            assert ordinary.send(dev.url()).status_code == 200
            eventually(lambda: ordinary.id in app.sizes, "an ordinary event to pass them")
            app.opened.set()
            eventually(lambda: set(project.states().values()) == {"done"}, "all to be done")
    assert list(app.sizes.values()).count(MAX_BODY) == count
    assert (project.data / "inbox.db").stat().st_size < 2 * count * MAX_BODY
    shutil.rmtree(project.data)


def test_a_compressed_request_is_never_inflated(dev, app):
    bomb = gzip.compress(bytes(MIB)) * (2 * MEMORY_CAP // MIB)
    webhook = myaza(body=bomb).with_headers({"Content-Encoding": "gzip"})
    assert webhook.send(dev.url()).status_code == 200
    assert app.wait_for(webhook.id).body == bomb


def test_a_stored_body_that_inflates_past_its_limit_fails_visibly(new_project, app):
    project, webhook = new_project(app.url), myaza(data="compressible " * 200)
    project.pokea("pause", "app")
    with project.dev() as dev:
        assert webhook.send(dev.url()).status_code == 200
    # A Zstandard frame of 8,192 blocks, each of 128 KiB of one byte.
    gigabyte = b"\x28\xb5\x2f\xfd\x00\x38" + b"\x02\x00\x10x" * 8191 + b"\x03\x00\x10x"
    with closing(sqlite3.connect(project.data / "inbox.db")) as database, database:
        damage = "UPDATE items SET body = ?, data = replace(data, ?, ?) WHERE data LIKE '%zstd%'"
        sizes = [f'"size":{size},' for size in (len(webhook.body), 1024 * MIB)]
        assert database.execute(damage, [gigabyte, *sizes]).rowcount == 1

    project.pokea("resume", "app")
    with project.dev():
        project.pokea.wait_for(webhook.id, "dead")
    assert [attempt["error"] for attempt in project.attempts(webhook.id)] == ["body_missing"]


def delivery_of(app, body):
    return eventually(lambda: [it for it in app.requests if it.body == body], "its delivery")[0]


@pytest.mark.parametrize(
    ("field", "header", "limit"),
    [("id", "pokea-event-id", 256), ("event", "pokea-event-type", 128)],
)
def test_an_id_or_a_type_past_its_limit_is_shortened(dev, app, field, header, limit):
    for size, fits in around(limit):
        body = json.dumps({"id": new_id(), "event": "long"} | {field: "a" * size}).encode()
        webhook = myaza("a" * size if field == "event" else "long", body=body)
        assert webhook.send(dev.url("plain")).status_code == 200
        kept = delivery_of(app, body).headers[header]
        assert (kept == "a" * size, len(kept) <= limit) == (fits, True)


@pytest.mark.parametrize(("size", "fits"), around(256))
def test_a_content_type_past_its_limit_is_shortened(dev, app, size, fits):
    content_type = "text/".ljust(size, "a")
    webhook = myaza().with_headers({"Content-Type": content_type})
    assert webhook.send(dev.url()).status_code == 200
    kept = app.wait_for(webhook.id).headers["content-type"]
    assert (kept == content_type, kept[:100], len(kept) <= 256) == (fits, content_type[:100], True)


def transformed(dev, project, body):
    """The class of error that ends the transform of this body, or None if it is delivered."""
    id = new_id()
    assert myaza(body=b'{"id":"%b",%b}' % (id.encode(), body)).send(dev.url("shaped")).is_success
    [attempt] = eventually(lambda: project.attempts(id), "an attempt")
    return attempt["error"]


@pytest.mark.parametrize(("size", "fits"), around(4 * MIB))
def test_a_transforms_result_may_have_four_mib(dev, project, size, fits):
    without_quotes = b'"size":%d' % (size - 2)
    assert transformed(dev, project, without_quotes) == (None if fits else "transform_limit")


@pytest.mark.parametrize(("levels", "fits"), around(128))
def test_an_expression_reads_128_levels(dev, project, levels, fits):
    inside_the_body = b'"data":%b0%b' % (b"[" * (levels - 1), b"]" * (levels - 1))
    assert transformed(dev, project, inside_the_body) == (None if fits else "transform_limit")


@pytest.mark.parametrize(("kinds", "fits"), around(32)[:2])
def test_an_entity_remembers_the_newest_version_of_32_kinds(dev, project, app, kinds, fits):
    entity = new_id()

    def send(kind, version):
        id = new_id()
        body = json.dumps({"id": id, "event": kind, "entity": entity, "version": version})
        assert myaza(kind, body=body.encode()).send(dev.url("ordered")).status_code == 200
        return id

    for number in range(kinds):
        app.wait_for(send(f"kind{number}.updated", 2))
    project.pokea.wait_for(send("kind0.updated", 1), "superseded" if fits else "done")


@pytest.mark.parametrize("count", [20, 21, 200])
def test_an_events_details_show_20_variants_with_50_changed_fields_each(dev, project, count):
    id = new_id()
    for number in range(1 + count):
        fields = {f"f{field}": number for field in range(count * 5 // 2)}
        assert myaza(id=id, data=fields).send(dev.url()).status_code == 200
    details = json.loads(project.pokea("events", "show", id, "--json"))
    assert [len(variant["changed"]) for variant in details["variants"]] == [50] * 20
    assert details["more_variants"] == count - 20


def test_huge_ids_and_types_are_kept_and_told_apart_by_their_last_byte(dev, app):
    huge = "é" * 500_000
    bodies = [
        json.dumps({"id": huge + end, "event": huge}, ensure_ascii=False).encode() for end in "aba"
    ]
    outcomes = [myaza(body=body).send(dev.url("plain")).headers["pokea-outcome"] for body in bodies]
    assert outcomes[2] == "duplicate"
    assert len({delivery_of(app, body).headers["idempotency-key"] for body in bodies}) == 2


@pytest.mark.parametrize("source", ["plain", "batches"])
@pytest.mark.parametrize(("opening", "ending"), [(b"[", b"]"), (b'{"a":', b"}"), (b"[", b"")])
def test_deep_json_is_kept(dev, project, source, opening, ending):
    body = b'{"data":%b0%b,"id":"%b"}' % (opening * 500_000, ending * 500_000, new_id().encode())
    before = project.states()
    assert myaza(body=b"[%b]" % body).send(dev.url(source)).status_code == 200

    def new_states():
        return {state for id, state in project.states().items() if id not in before}

    eventually(
        lambda: new_states() and new_states() <= {"done", "unrouted"}, "the event to be finished"
    )


def test_every_item_of_a_huge_batch_becomes_an_event(new_project):
    items = [
        {"id": n, "event": "other" if n % 1_000 else "wanted", "x": "x" * 250}
        for n in range(10_000)
    ]
    with Destination() as app:
        project = new_project(app.url)
        with project.dev() as dev:
            assert (
                myaza(body=json.dumps(items).encode()).send(dev.url("batches")).status_code == 200
            )
            pending = ("events", "list", "--state", "pending", "--limit", "1")
            eventually(
                lambda: len(app.requests) == 10 and not project.pokea.json(*pending), "its end"
            )
    assert project.states().keys() >= {str(item["id"]) for item in items}
    assert sorted(json.loads(it.body)["id"] for it in app.requests) == list(range(0, 10_000, 1_000))


# An HTTP API cannot pass the last two.
BODIES = ODD_BODIES | {
    "latin-1": (b'{"a":"\xe9"}', "application/json; charset=ISO-8859-1"),
    "every-byte": (bytes(range(256)) * 100, "text/plain"),
}


@pytest.mark.parametrize(("body", "content_type"), BODIES.values(), ids=list(BODIES))
def test_an_odd_body_arrives_unchanged(dev, app, body, content_type):
    webhook = myaza(body=body).with_headers({"Content-Type": content_type})
    assert webhook.send(dev.url()).status_code == 200
    delivery = app.wait_for(webhook.id)
    assert (delivery.body, delivery.headers["content-type"]) == (body, content_type)


@pytest.mark.parametrize("path", ["kyc/", "kyc?a=%zz&b=%00&&="])
def test_an_odd_url_odd_headers_and_chunks_do_no_harm(dev, app, path):
    webhook = myaza()
    headers = [(name.upper(), value) for name, value in webhook.headers.items()] * 2
    headers += [("Via", b"\xff"), ("Via", ""), ("Expect", "100-continue")]
    chunks = [bytes([byte]) for byte in webhook.body]
    assert replace(webhook, headers=headers, body=chunks).send(dev.url(path)).status_code == 200
    assert app.wait_for(webhook.id).body == webhook.body


def test_a_flood_of_unsigned_requests_is_counted_in_few_writes(new_project, app):
    project = new_project(app.url)
    forged = [myaza(keys=["wrong"]), replace(myaza(), headers={}), myaza(age=3_600)]
    forged.append(replace(of_size(100_000), headers=myaza().headers))

    def size():
        return sum(it.stat().st_size for it in project.data.iterdir())

    def counted():
        refusals = project.pokea.json("status")[0]["arrivals"]["sources"]["kyc"]["refusals"]
        return sum(it["count"] for it in refusals if it["status"] == 401)

    with project.dev() as dev, ThreadPoolExecutor(8) as pool:
        before = size()
        assert set(pool.map(lambda it: it.send(dev.url()).status_code, forged * 300)) == {401}
        eventually(lambda: counted() == 1200, "the count")
        # A write for each request would add a page of 4 KiB or more to SQLite's log.
        assert size() - before < 1200 * 4096 / 2
        assert project.states() == {}
