"""The receiver that a team would write in Python, on Powertools' idempotency utility."""

import base64
import hmac
import json
import os
import time
from typing import Any

import boto3
from aws_lambda_powertools import Logger
from aws_lambda_powertools.utilities.idempotency import (
    DynamoDBPersistenceLayer,
    IdempotencyConfig,
    idempotent_function,
)
from aws_lambda_powertools.utilities.typing import LambdaContext

WINDOW_SECONDS = 300

logger = Logger()
sqs = boto3.client("sqs")
secret = boto3.client("secretsmanager").get_secret_value(SecretId=os.environ["SECRET"])
keys: dict[str, str] = json.loads(secret["SecretString"])
config = IdempotencyConfig(event_key_jmespath="id")
store = DynamoDBPersistenceLayer(table_name=os.environ["TABLE"], key_attr="pk")


def verified_id(sender: str, headers: dict[str, str], body: bytes) -> str | None:
    def holds(signed: bytes, signature: bytes) -> bool:
        return hmac.compare_digest(hmac.digest(keys[sender].encode(), signed, "sha256"), signature)

    if sender == "stripe":
        signed_at, _, text = headers["stripe-signature"].removeprefix("t=").partition(",v1=")
        is_fresh = abs(time.time() - int(signed_at)) <= WINDOW_SECONDS
        is_signed = holds(f"{signed_at}.".encode() + body, bytes.fromhex(text))
        return str(json.loads(body)["id"]) if is_fresh and is_signed else None
    if sender == "github":
        signature = bytes.fromhex(headers["x-hub-signature-256"].removeprefix("sha256="))
        return headers["x-github-delivery"] if holds(body, signature) else None
    signature = base64.b64decode(headers["x-shopify-hmac-sha256"])
    return headers["x-shopify-webhook-id"] if holds(body, signature) else None


def enqueue(webhook: dict[str, Any], body: bytes) -> None:
    sqs.send_message(QueueUrl=os.environ["QUEUE_URL"], MessageBody=body.decode())
    logger.info("accepted", id=webhook["id"])


enqueue_once = idempotent_function(
    enqueue, data_keyword_argument="webhook", config=config, persistence_store=store
)


def handler(event: dict[str, Any], context: LambdaContext) -> dict[str, int]:
    config.register_lambda_context(context)
    body = base64.b64decode(event["body"]) if event["isBase64Encoded"] else event["body"].encode()
    event_id = verified_id(event["pathParameters"]["proxy"], event["headers"], body)
    if not event_id:
        logger.warning("refused")
        return {"statusCode": 401}
    enqueue_once(webhook={"id": event_id}, body=body)
    return {"statusCode": 200}
