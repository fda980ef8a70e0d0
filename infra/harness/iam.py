"""What IAM would be asked for each call, by AWS's Service Authorization Reference.

The end-to-end tests record these requests, and `test_iam.py` has a simulator judge them.
"""

import json
import re
import subprocess
import uuid
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from harness.checkout import ROOT, TARGET

RECORDINGS = TARGET / "iam-calls"
ACCOUNT = "000000000000"
TRANSACTION_PARTS = {
    "Put": "PutItem",
    "Update": "UpdateItem",
    "Delete": "DeleteItem",
    "ConditionCheck": "ConditionCheckItem",
}
S3_OBJECT = {
    "GET": "GetObject",
    "HEAD": "GetObject",
    "PUT": "PutObject",
    "POST": "PutObject",
    "DELETE": "DeleteObject",
}


class Request(NamedTuple):
    action: str
    resource: str


def requests_of(
    service: str, region: str, method: str, url: str, target: str | None, body: bytes
) -> Iterator[Request]:
    """A call that is not known here becomes an action that no policy allows."""

    def request(action: str, name: str) -> Request:
        prefix = "" if name.startswith(("arn:", "*")) else f"arn:aws:{service}:{region}:{ACCOUNT}:"
        return Request(f"{service}:{action}", prefix + name)

    parts = urlsplit(url)
    path, query = unquote(parts.path), dict(parse_qsl(parts.query))
    if target:
        calls = json_calls(service, target.split(".")[-1], json.loads(body))
        yield from (request(*call) for call in calls)
    elif service == "s3":
        bucket, _, key = path[1:].partition("/")
        action = S3_OBJECT[method] if key else "ListBucket"
        yield request(action, f"arn:aws:s3:::{bucket}/{key}".rstrip("/"))
    elif service == "lambda":
        yield request(*lambda_call(method, path, query))
    elif service == "apigateway":
        yield request(method, f"arn:aws:apigateway:{region}::{path}")
    else:
        form = dict(parse_qsl(body.decode()))
        stack = form.get("StackName", "*")
        name = stack if stack.startswith(("arn:", "*")) else f"stack/{stack}/id"
        yield request(form["Action"], form.get("TopicArn", name))


def json_calls(service: str, operation: str, fields: Any) -> Iterator[tuple[str, str]]:
    match service, operation:
        case "dynamodb", "TransactWriteItems":
            for item in fields["TransactItems"]:
                [(kind, part)] = item.items()
                yield TRANSACTION_PARTS[kind], f"table/{part['TableName']}"
        case "dynamodb", "BatchGetItem" | "BatchWriteItem":
            yield from ((operation, f"table/{table}") for table in fields["RequestItems"])
        case "dynamodb", _:
            index = f"/index/{fields['IndexName']}" if "IndexName" in fields else ""
            yield operation, f"table/{fields['TableName']}{index}"
        case "sqs", _:
            yield operation.removesuffix("Batch"), fields["QueueUrl"].split("/")[-1]
        case "secretsmanager", _:
            yield operation, fields["SecretId"]
        case "events", "PutEvents":
            yield from ((operation, entry["EventBusName"]) for entry in fields["Entries"])
        case "events", "DescribeRule":
            yield operation, f"rule/{fields['Name']}"
        case "events", "DescribeEventBus":
            yield operation, f"event-bus/{fields['Name']}"
        case _:
            yield f"Unknown{operation}", "*"


def lambda_call(method: str, path: str, query: dict[str, str]) -> tuple[str, str]:
    def function(name: str) -> str:
        return name if name.startswith("arn:") else f"function:{name}"

    match method, path.strip("/").split("/")[1:]:
        case "POST", ["functions", name, "invocations"]:
            return "InvokeFunction", function(name)
        case "GET", ["functions", name, "configuration"]:
            return "GetFunctionConfiguration", function(name)
        case "GET", ["layers"] if query.get("find") == "LayerVersion":
            return "GetLayerVersion", query["Arn"]
        case "GET", ["event-source-mappings"]:
            return "ListEventSourceMappings", "*"
        case "GET", ["account-settings"]:
            return "GetAccountSettings", "*"
    return f"Unknown{method}{path}", "*"


def record(caller: str, policies: Sequence[Any], requests: Iterable[Request], **more: Any) -> None:
    """Objects' names are many and alike, so each is cut down to its first folder."""
    short = {
        (it.action, re.sub(r"(:::[^/]+/)([^/]*/)?.*", r"\1\2x", it.resource)) for it in requests
    }
    RECORDINGS.mkdir(parents=True, exist_ok=True)
    recording = {"caller": caller, "policies": policies, "requests": sorted(short), **more}
    (RECORDINGS / f"{uuid.uuid4()}.json").write_text(json.dumps(recording))


def simulate(cases: Iterable[tuple[Sequence[Any], Request]]) -> list[str]:
    """For each: `Allowed`, `ImplicitlyDenied`, or what is wrong with the policy or the request."""
    listed = [{"policies": policies, **request._asdict()} for policies, request in cases]
    command = ["node", str(ROOT / "infra/iam/simulate.js")]
    verdicts: list[str] = json.loads(
        subprocess.check_output(command, input=json.dumps(listed), text=True)
    )
    return verdicts
