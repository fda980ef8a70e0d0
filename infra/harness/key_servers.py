"""Senders that sign with a key pair, and one loopback server that plays all their key servers."""

import base64
import json
import socket
import ssl
import threading
import time
import uuid
import zlib
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path
from typing import Any

import httpx
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import AuthorityInformationAccessOID, NameOID

from harness.loopback import HOST, Handler, Server, http

TOPIC = "arn:aws:sns:eu-west-1:123456789012:mail"
WEBHOOK_ID = "WEBHOOK0001"
AUDIENCE = "https://hooks.example.com/webhooks/play"
ACCOUNT = "push@example.iam.gserviceaccount.com"
GOOGLE_KEYS = "https://www.googleapis.com/oauth2/v3/certs"


class KeyServers(Server):
    """Answers for the URL that `Host` and the path make, and contacts nobody."""

    def __init__(self) -> None:
        self.answers: dict[str, tuple[int, dict[str, str], bytes]] = {}
        self.asked: list[str] = []
        self.tls: ssl.SSLContext | None = None
        self.answering = threading.Event()
        """Requests wait until this event is set."""
        self.answering.set()
        super().__init__(Answerer)

    def use_tls(self, pair: "Pair", folder: Path) -> None:
        key = pair.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        (folder / "server.pem").write_bytes(key + pair.pem)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(folder / "server.pem")

    def get_request(self) -> tuple[socket.socket, Any]:
        connection, address = super().get_request()
        if self.tls:
            connection = self.tls.wrap_socket(connection, server_side=True)
        return connection, address

    def serve(self, url: str, body: bytes, status: int = 200, **headers: str) -> None:
        self.answers[url] = (status, headers, body)


class Answerer(Handler):
    server: KeyServers

    def do_GET(self) -> None:
        url = f"https://{self.headers['host']}{self.path}"
        self.server.asked.append(url)
        self.server.answering.wait(timeout=60)
        self.reply(*self.server.answers.get(url, (404, {}, b"")))


class Pair:
    """An RSA key with its certificate. Without an issuer, it is a root."""

    def __init__(self, name: str, issuer: "Pair | None" = None, *, is_ca: bool = False) -> None:
        self.id = uuid.uuid4().hex
        self.key = rsa.generate_private_key(65537, 2048)
        self.name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
        signer, now = issuer or self, datetime.now(UTC)
        where = x509.UniformResourceIdentifier(f"http://cacerts.digicert.com/{signer.id}.crt")
        access = x509.AccessDescription(AuthorityInformationAccessOID.CA_ISSUERS, where)
        self.certificate = (
            x509.CertificateBuilder(signer.name, self.name, self.key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - timedelta(days=1))
            .not_valid_after(now + timedelta(days=1))
            .add_extension(x509.BasicConstraints(is_ca, None), critical=True)
            .add_extension(x509.AuthorityInformationAccess([access]), critical=False)
            .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address(HOST))]), False)
            .sign(signer.key, hashes.SHA256())
        )
        self.pem = self.certificate.public_bytes(Encoding.PEM)
        self.der = self.certificate.public_bytes(Encoding.DER)

    def sign(self, text: str, algorithm: hashes.HashAlgorithm | None = None) -> bytes:
        return self.key.sign(text.encode(), padding.PKCS1v15(), algorithm or hashes.SHA256())

    @property
    def sns_url(self) -> str:
        return f"https://sns.eu-west-1.amazonaws.com/SimpleNotificationService-{self.id}.pem"

    @property
    def paypal_url(self) -> str:
        return f"https://api.paypal.com/v1/notifications/certs/CERT-{self.id}"


@dataclass(frozen=True)
class Signed:
    id: str
    headers: dict[str, str]
    body: bytes

    def send(self, url: str) -> httpx.Response:
        return http.post(url, headers=self.headers, content=self.body)


def sns(pair: Pair, **fields: str) -> Signed:
    message = {
        "Type": "Notification",
        "MessageId": str(uuid.uuid4()),
        "TopicArn": TOPIC,
        "Message": json.dumps({"eventType": "Bounce"}),
        "Timestamp": datetime.now(UTC).isoformat(),
    } | fields
    text = "".join(f"{name}\n{value}\n" for name, value in sorted(message.items()))
    signature = base64.b64encode(pair.sign(text, hashes.SHA1())).decode()
    message |= {"SignatureVersion": "1", "Signature": signature, "SigningCertURL": pair.sns_url}
    headers = {"content-type": "text/plain", "x-amz-sns-message-type": message["Type"]}
    return Signed(message["MessageId"], headers, json.dumps(message).encode())


def paypal(pair: Pair) -> Signed:
    event_id, transmission = f"WH-{uuid.uuid4()}", str(uuid.uuid4())
    body = json.dumps({"id": event_id, "event_type": "PAYMENT.CAPTURE.COMPLETED"}).encode()
    sent = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    signature = pair.sign(f"{transmission}|{sent}|{WEBHOOK_ID}|{zlib.crc32(body)}")
    headers = {
        "content-type": "application/json",
        "paypal-transmission-id": transmission,
        "paypal-transmission-time": sent,
        "paypal-transmission-sig": base64.b64encode(signature).decode(),
        "paypal-cert-url": pair.paypal_url,
    }
    return Signed(event_id, headers, body)


def base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def key_set(*pairs: Pair) -> bytes:
    def jwk(pair: Pair) -> dict[str, str]:
        modulus = pair.key.public_key().public_numbers().n.to_bytes(256)
        return {"kty": "RSA", "use": "sig", "kid": pair.id, "n": base64url(modulus), "e": "AQAB"}

    return json.dumps({"keys": [jwk(pair) for pair in pairs]}).encode()


def pubsub(pair: Pair) -> Signed:
    now, message_id = int(time.time()), str(uuid.uuid4().int)
    claims = {"iss": "https://accounts.google.com", "aud": AUDIENCE, "iat": now, "exp": now + 3600}
    claims |= {"email": ACCOUNT, "email_verified": True}
    parts = ({"alg": "RS256", "kid": pair.id, "typ": "JWT"}, claims)
    text = ".".join(base64url(json.dumps(part).encode()) for part in parts)
    token = f"{text}.{base64url(pair.sign(text))}"
    body = {"message": {"data": "e30=", "messageId": message_id}, "subscription": "projects/p/s"}
    headers = {"content-type": "application/json", "authorization": f"Bearer {token}"}
    return Signed(message_id, headers, json.dumps(body).encode())
