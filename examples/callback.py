"""Gets an Alkax callback's URL and secret from a deployed Pokea, by invoking pokea-admin.

    python callback.py ADMIN_FUNCTION SOURCE SUBJECT ATTEMPT_KEY

ADMIN_FUNCTION is the stack's output of that name. The caller needs lambda:InvokeFunction on it.
"""

import json
import sys
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import boto3

if TYPE_CHECKING:
    from mypy_boto3_lambda import LambdaClient


@dataclass(frozen=True)
class Callback:
    url: str
    """Alkax's `callbackUrl`."""
    secret: str | None = field(repr=False)
    """Alkax's `callbackSigningSecret`; `None` while Pokea awaits the one that Alkax makes."""
    reference: str
    """Comes with each delivery, as the header `pokea-reference`."""


class CallbackError(Exception):
    """If `kind` is `Unavailable`, ask again with the same attempt key."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(f"{kind}: {message}")
        self.kind = kind


@dataclass(frozen=True)
class Callbacks:
    """The same attempt key gives the same callback. A new one replaces the subject's last."""

    client: "LambdaClient"
    function: str
    source: str

    def issue(self, subject: str, attempt_key: str) -> Callback:
        """Pokea makes the secret and stores it. Only then create the verification."""
        return self._ask(subject=subject, attempt_key=attempt_key)

    def await_secret(self, subject: str, attempt_key: str) -> Callback:
        """Alkax will make the secret. Its callbacks get 503 until that is imported."""
        return self._ask(subject=subject, attempt_key=attempt_key, await_secret=True)

    def import_secret(self, subject: str, attempt_key: str, secret: str) -> Callback:
        """Stores the `webhookSigningSecret`, which Alkax shows in its first response only."""
        return self._ask(subject=subject, attempt_key=attempt_key, secret=secret)

    def _ask(self, **request: str | bool) -> Callback:
        payload = json.dumps({"source": self.source, **request})
        reply = self.client.invoke(FunctionName=self.function, Payload=payload)
        answer = json.load(reply["Payload"])
        if "FunctionError" in reply:
            raise CallbackError(answer["errorType"], answer["errorMessage"])
        return Callback(answer["url"], answer["secret"], answer["reference"])


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    function, source, subject, attempt_key = sys.argv[1:]
    callback = Callbacks(boto3.client("lambda"), function, source).issue(subject, attempt_key)
    print(json.dumps({"callbackUrl": callback.url, "callbackSigningSecret": callback.secret}))
