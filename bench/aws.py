"""A canned AWS and a destination, over TLS, each service on its own port as on its own host."""

import hashlib
import json
import ssl
import subprocess
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from .latency import NONE, Latency
from .table import ConditionFailedError, Json, Table
from .wire import Request, Response, Server
from .workload import SENDERS, SOURCE_KEY

SECRETS = {
    "sources": dict.fromkeys(SENDERS, SOURCE_KEY),
    "destinations": {"app": "whsec_" + "A" * 32},
}

Handler = Callable[[Request], Response]


class Certificates:
    """A root of our own, and the system's roots with it for those who would load them."""

    def __init__(self, folder: Path) -> None:
        self.root, self.bundle = folder / "root.pem", folder / "bundle.pem"
        new = "openssl req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256"
        root = "-subj /CN=bench-root -keyout root.key -out root.pem -addext keyUsage=keyCertSign"
        leaf = (
            "-subj /CN=bench -keyout leaf.key -out leaf.pem -CA root.pem -CAkey root.key"
            " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        )
        for options in root, leaf:
            subprocess.run(f"{new} {options}".split(), cwd=folder, check=True, capture_output=True)
        system = Path(ssl.get_default_verify_paths().openssl_cafile).read_text()
        self.bundle.write_text(system + self.root.read_text())
        self.server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.server.load_cert_chain(folder / "leaf.pem", folder / "leaf.key")


class Aws:
    """Each service answers after its `latency`. `usage` counts what is billed."""

    def __init__(self, certificates: Certificates) -> None:
        self.latency = NONE
        self.enqueued_at = self.delivered_at = 0.0
        self.usage: Counter[str] = Counter()
        self.table = Table(self.usage)
        self.objects: dict[str, bytes] = {}
        self.messages: list[str] = []
        self.delivered: list[bytes] = []
        services = {
            "DYNAMODB": self._delayed(self._dynamodb, lambda latency: latency.dynamodb),
            "SQS": self._delayed(self._sqs, lambda latency: latency.sqs),
            "S3": self._delayed(self._s3, lambda latency: latency.s3),
            "SECRETS_MANAGER": self._delayed(self._secrets, lambda latency: latency.secrets),
        }
        self.environment = {
            "AWS_REGION": "us-east-1",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": "bench",
            "AWS_SECRET_ACCESS_KEY": "bench",
            "AWS_SESSION_TOKEN": "b" * 1000,
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        for name, handle in services.items():
            server = Server(handle, certificates.server)
            self.environment[f"AWS_ENDPOINT_URL_{name}"] = f"https://{server.address}"
        self.environment["AWS_ENDPOINT_URL"] = self.environment["AWS_ENDPOINT_URL_DYNAMODB"]
        self.queue_url = self.environment["AWS_ENDPOINT_URL_SQS"] + "/111122223333/bench"
        self.destination = f"https://{Server(self._deliver, certificates.server).address}/hooks"

    def forget(self) -> None:
        for state in self.usage, self.table.items, self.objects, self.messages, self.delivered:
            state.clear()

    def _delayed(self, handle: Handler, delay: Callable[[Latency], float]) -> Handler:
        def reply(request: Request) -> Response:
            due = time.perf_counter() + delay(self.latency)
            response = handle(request)
            if (wait := due - time.perf_counter()) > 0:
                time.sleep(wait)
            return response

        return reply

    def _dynamodb(self, request: Request) -> Response:
        call = json.loads(request.body)
        try:
            return _json(self.table.call(_operation(request), call))
        except ConditionFailedError as failed:
            error: Json = {"__type": "com.amazonaws.dynamodb#ConditionalCheckFailedException"}
            if failed.found and "ReturnValuesOnConditionCheckFailure" in call:
                error["Item"] = failed.found
            return _json(error, status=400)

    def _sqs(self, request: Request) -> Response:
        self.usage["SQS requests"] += 1
        if _operation(request) == "GetQueueAttributes":
            return _json({"Attributes": {"ApproximateNumberOfMessages": "0"}})
        message = json.loads(request.body)["MessageBody"]
        self.messages.append(message)
        self.enqueued_at = time.perf_counter() + self.latency.sqs
        digest = hashlib.md5(message.encode(), usedforsecurity=False).hexdigest()
        return _json({"MessageId": "1", "MD5OfMessageBody": digest})

    def _s3(self, request: Request) -> Response:
        name, _, query = request.path.partition("?")
        if "list-type" in query:
            self.usage["S3 puts and lists"] += 1
            return Response(b"<ListBucketResult></ListBucketResult>")
        if request.method == "GET":
            self.usage["S3 gets"] += 1
            return Response(self.objects[name])
        if request.method == "PUT":
            self.usage["S3 puts and lists"] += 1
            self.objects[name] = request.body
        else:
            del self.objects[name]
        return Response()

    def _secrets(self, request: Request) -> Response:
        self.usage["secret reads"] += 1
        return _json({"SecretString": json.dumps(SECRETS[json.loads(request.body)["SecretId"]])})

    def _deliver(self, request: Request) -> Response:
        self.delivered_at = time.perf_counter()
        self.delivered.append(request.body)
        time.sleep(self.latency.application)
        return Response()


def _operation(request: Request) -> str:
    return request.headers["x-amz-target"].rpartition(".")[2]


def _json(body: Json, status: int = 200) -> Response:
    headers = {"Content-Type": "application/x-amz-json-1.0"}
    return Response(json.dumps(body).encode(), status, headers)
