"""SNS, PayPal and Pub/Sub through a deployed stack, against stand-ins for their key servers."""

import json
import time
from base64 import b64encode

import pytest

from harness.dev import Project
from harness.key_servers import (
    ACCOUNT,
    AUDIENCE,
    GOOGLE_KEYS,
    TOPIC,
    WEBHOOK_ID,
    KeyServers,
    Pair,
    Signed,
    base64url,
    key_set,
    paypal,
    pubsub,
    sns,
)
from harness.limits import KIB, around
from harness.wait import eventually

PAYPAL_NAME = "messageverificationcerts.paypal.com"


def config(url):
    return f"""
environment = "production"
destinations.app.url = "{url}"
routes = [
  {{ source = "mail", to = "app" }},
  {{ source = "paypal", to = "app" }},
  {{ source = "play", to = "app" }},
]
sources.mail = {{ scheme = "amazon-sns", settings.topic_arn = "{TOPIC}" }}
sources.paypal = {{ scheme = "paypal", settings.webhook_id = "{WEBHOOK_ID}" }}

[sources.play]
scheme = "google-pubsub"
settings = {{ audience = "{AUDIENCE}", service_account_email = "{ACCOUNT}" }}
"""


@pytest.fixture(scope="module")
def servers():
    with KeyServers() as servers:
        yield servers


@pytest.fixture(scope="module")
def root():
    return Pair("Root", is_ca=True)


@pytest.fixture(scope="module")
def stack(new_stack, app, servers, root):
    stack = new_stack("published-keys")
    roots = stack.folder / "roots.pem"
    roots.write_bytes(root.pem)
    bootstrap = stack.folder / "functions/receive/bootstrap"
    address = servers.url.removeprefix("http://")
    variables = f"export POKEA_KEY_SERVER={address} SSL_CERT_FILE={roots}\n"
    bootstrap.write_text(bootstrap.read_text().replace("exec ", variables + "exec "))
    stack.deploy(config(app.url))
    stack.set_keys({})
    return stack


def retry(webhook, url):
    """As a sender does: again after each 503, and never after another answer."""

    def attempt():
        status = webhook.send(url).status_code
        return None if status == 503 else status

    return eventually(attempt, "an answer other than 503")


def test_sns_is_confirmed_and_then_delivered(stack, servers, app):
    pair, url = Pair("sns.amazonaws.com"), stack.url("mail")
    servers.serve(pair.sns_url, pair.pem)
    confirm = "https://sns.eu-west-1.amazonaws.com/?Action=ConfirmSubscription&Token=one-token"
    handshake = sns(pair, Type="SubscriptionConfirmation", SubscribeURL=confirm, Token="one-token")
    servers.serve(confirm, b"", 500)
    eventually(
        lambda: handshake.send(url).status_code == 503 and confirm in servers.asked,
        "a confirmation that fails",
    )
    servers.serve(confirm, b"<ConfirmSubscriptionResponse/>")
    assert retry(handshake, url) == 200

    webhook = sns(pair, Subject="Habari")
    assert retry(webhook, url) == 200
    delivered = app.wait_for(webhook.id)
    assert delivered.body == webhook.body
    assert delivered.headers["x-amz-sns-message-type"] == "Notification"
    assert app.attempts(handshake.id) == []
    assert "one-token" not in stack.log()


def test_sns_fetches_nothing_for_another_topic_or_host(stack, servers):
    pair, url = Pair("sns.amazonaws.com"), stack.url("mail")
    assert retry(sns(pair, TopicArn=TOPIC.replace("123", "999")), url) == 401
    assert pair.sns_url not in servers.asked
    servers.serve(pair.sns_url, pair.pem)
    elsewhere = "https://sns.eu-west-1.amazonaws.com.invalid/?Action=ConfirmSubscription"
    handshake = sns(pair, Type="SubscriptionConfirmation", SubscribeURL=elsewhere, Token="t")
    assert retry(handshake, url) == 401
    assert elsewhere not in servers.asked


def test_a_redirect_is_a_failed_fetch(stack, servers):
    moved = Pair("sns.amazonaws.com")
    servers.serve(moved.sns_url, moved.pem, 302, location=f"{servers.url}/moved")

    def has_failed():
        assert sns(moved).send(stack.url("mail")).status_code == 503
        return "302 Found" in stack.log("receive")

    eventually(has_failed, "the fetch to fail")
    assert not any("moved" in asked for asked in servers.asked)


def test_paypal_outlasts_a_slow_server_and_then_one_that_is_down(stack, servers, app, root):
    issuer, url = Pair("Issuer", root, is_ca=True), stack.url("paypal")
    pair = Pair(PAYPAL_NAME, issuer)
    servers.serve(pair.paypal_url, pair.pem)
    servers.serve(f"https://cacerts.digicert.com/{issuer.id}.crt", issuer.der)
    webhook = paypal(pair)
    servers.answering.clear()
    try:
        assert webhook.send(url).status_code == 503
    finally:
        servers.answering.set()
    assert retry(webhook, url) == 200
    assert app.wait_for(webhook.id).body == webhook.body

    # A new configuration starts new processes, which have only the table to go by.
    servers.serve(pair.paypal_url, b"", 503)
    stack.deploy(config(app.url) + "# Changed.\n")
    servers.asked.clear()
    webhook = paypal(pair)
    assert retry(webhook, url) == 200
    assert "paypal-transmission-sig" not in app.wait_for(webhook.id).headers
    assert servers.asked == []


def test_paypal_takes_no_certificate_but_its_own(stack, servers, app, root):
    strangers = {"trusted root": Pair(PAYPAL_NAME), "another name": Pair("shop.example.com", root)}
    for cause, pair in strangers.items():
        servers.serve(pair.paypal_url, pair.pem + root.pem)

        def is_refused(pair=pair, cause=cause):
            assert paypal(pair).send(stack.url("paypal")).status_code == 503
            return cause in stack.log("receive")

        eventually(is_refused, cause)


def test_pubsub_loses_nothing_while_its_keys_are_down_and_rotate(stack, servers, app):
    old, new, url = Pair("old"), Pair("new"), stack.url("play")
    servers.serve(GOOGLE_KEYS, b"", 500)
    first, second, third = pubsub(old), pubsub(new), pubsub(old)
    assert first.send(url).status_code == 503
    servers.serve(GOOGLE_KEYS, key_set(old))
    assert retry(first, url) == 200
    assert second.send(url).status_code == 503
    servers.serve(GOOGLE_KEYS, key_set(old, new))
    assert [retry(second, url), retry(third, url)] == [200, 200]
    for webhook in (first, second, third):
        delivered = app.wait_for(webhook.id)
        assert json.loads(delivered.body)["message"]["messageId"] == webhook.id
        assert "authorization" not in delivered.headers


def test_a_key_set_may_have_32_keys(stack, servers):
    last, beyond, url = Pair("last"), Pair("beyond"), stack.url("play")
    [other] = json.loads(key_set(Pair("other")))["keys"]
    keys = [other | {"kid": str(number)} for number in range(31)]
    keys += json.loads(key_set(last, beyond))["keys"]
    servers.serve(GOOGLE_KEYS, json.dumps({"keys": keys}).encode())
    assert retry(pubsub(last), url) == 200
    assert pubsub(beyond).send(url).status_code == 503


def test_an_answer_may_have_64_kib(stack, servers):
    for size, fits in around(64 * KIB):
        pair = Pair("sns.amazonaws.com")
        servers.serve(pair.sns_url, pair.pem.ljust(size, b"\n"))
        refusals = stack.log("receive").count("too large")

        def is_judged(pair=pair, fits=fits, refusals=refusals):
            is_taken = sns(pair).send(stack.url("mail")).status_code == 200
            assert fits or not is_taken
            return is_taken if fits else stack.log("receive").count("too large") > refusals

        eventually(is_judged, f"an answer of {size} bytes to be judged")


def test_a_stack_has_no_local_key(stack):
    ran = stack.pokea.run("send", "paypal")
    assert ran.returncode != 0
    assert "only the sender" in ran.stderr


@pytest.mark.parametrize("is_trusted", [True, False])
def test_keys_come_only_from_a_server_that_tls_vouches_for(binaries, tmp_path, root, is_trusted):
    pair = Pair("signer")
    with KeyServers() as servers:
        servers.use_tls(Pair("server", root if is_trusted else None), tmp_path)
        url = f"{servers.url.replace('http', 'https')}/keys"
        servers.serve(url, key_set(pair))
        text = f"""
environment = "test"
schemes.own = {{ extends = "google-pubsub", public_key = {{ url = "{url}", id_at = "jws:/kid" }} }}
[sources.play]
scheme = "own"
settings = {{ audience = "{AUDIENCE}", service_account_email = "{ACCOUNT}" }}
"""
        project = Project(binaries, tmp_path, text, {})
        (tmp_path / "roots.pem").write_bytes(root.pem)
        project.set_variables(SSL_CERT_FILE=str(tmp_path / "roots.pem"))
        with project.dev() as dev:
            if is_trusted:
                assert retry(pubsub(pair), dev.url("play")) == 200
            else:
                assert pubsub(pair).send(dev.url("play")).status_code == 503
                eventually(lambda: "connect" in project.log.read_text(), "the failed connection")
                assert servers.asked == []


def test_a_request_may_bring_five_certificates(binaries, tmp_path, root):
    text = f"""
environment = "test"
sources.store.scheme = "own"
[schemes.own]
signature = "/token"
format = "jwt"
algorithm = "rsa-sha256"
public_key.yours_alone = true
public_key.chain_at = "jws:/x5c"
public_key.certificate.roots = '''{root.pem.decode()}'''
"""
    chain = [root]
    for number in range(4):
        chain.insert(0, Pair(f"Level {number}", chain[0], is_ca=number < 3))
    with Project(binaries, tmp_path, text, {}).dev() as dev:
        for count, fits in around(5):
            brought = [b64encode(it.der).decode() for it in chain + [root] * (count - 5)]
            parts = ({"alg": "RS256", "x5c": brought}, {"iat": int(time.time())})
            signed = ".".join(base64url(json.dumps(part).encode()) for part in parts)
            body = json.dumps({"token": f"{signed}.{base64url(chain[0].sign(signed))}"})
            webhook = Signed("", {"content-type": "application/json"}, body.encode())
            assert retry(webhook, dev.url("store")) == (200 if fits else 401)
