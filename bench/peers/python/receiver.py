"""The receiver that a team would write in Python, on Powertools' idempotency utility."""

import base64
import hashlib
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
key: bytes = json.loads(secret["SecretString"])["kyc"].encode()
config = IdempotencyConfig(event_key_jmespath="id")
store = DynamoDBPersistenceLayer(table_name=os.environ["TABLE"], key_attr="pk")


def verify(header: str, body: bytes) -> bool:
    signed_at, _, signature = header.removeprefix("t=").partition(",v1=")
    expected = hmac.new(key, f"{signed_at}.".encode() + body, hashlib.sha256).hexdigest()
    if not hmac.compare_digest(expected, signature):
        return False
    return abs(time.time() - int(signed_at)) <= WINDOW_SECONDS


def enqueue(webhook: dict[str, Any], body: bytes) -> None:
    sqs.send_message(QueueUrl=os.environ["QUEUE_URL"], MessageBody=body.decode())
    logger.info("accepted", id=webhook["id"])


enqueue_once = idempotent_function(
    enqueue, data_keyword_argument="webhook", config=config, persistence_store=store
)


def handler(event: dict[str, Any], context: LambdaContext) -> dict[str, int]:
    config.register_lambda_context(context)
    body = base64.b64decode(event["body"]) if event["isBase64Encoded"] else event["body"].encode()
    if not verify(event["headers"].get("x-myaza-signature-v2", ""), body):
        logger.warning("refused")
        return {"statusCode": 401}
    enqueue_once(webhook=json.loads(body), body=body)
    return {"statusCode": 200}
