// The receiver that a team would write in Node, bundled and minified as AWS advises.

import { createHmac, timingSafeEqual } from "node:crypto";

import { ConditionalCheckFailedException, DynamoDBClient, PutItemCommand } from "@aws-sdk/client-dynamodb";
import { GetSecretValueCommand, SecretsManagerClient } from "@aws-sdk/client-secrets-manager";
import { SendMessageCommand, SQSClient } from "@aws-sdk/client-sqs";

import { serve } from "./runtime.mjs";

const WINDOW_SECONDS = 300;
const dynamodb = new DynamoDBClient();
const sqs = new SQSClient();

/**
 * @param {string} sender
 * @param {string} key
 * @param {Record<string, string>} headers
 * @param {Buffer} body
 * @returns {string | undefined} the event's id, if its signature holds
 */
function verifiedId(sender, key, headers, body) {
  /** @type {(prefix: string, signature: Buffer) => boolean} */
  const holds = (prefix, signature) =>
    signature.length === 32 && timingSafeEqual(createHmac("sha256", key).update(prefix).update(body).digest(), signature);
  if (sender === "stripe") {
    const [, time, signature] = /^t=(\d+),v1=([0-9a-f]+)$/.exec(headers["stripe-signature"]) ?? [];
    if (!time || Math.abs(Date.now() / 1000 - Number(time)) > WINDOW_SECONDS) return undefined;
    return holds(`${time}.`, Buffer.from(signature, "hex")) ? JSON.parse(body.toString()).id : undefined;
  }
  if (sender === "github") {
    const signature = Buffer.from(headers["x-hub-signature-256"].slice("sha256=".length), "hex");
    return holds("", signature) ? headers["x-github-delivery"] : undefined;
  }
  return holds("", Buffer.from(headers["x-shopify-hmac-sha256"], "base64")) ? headers["x-shopify-webhook-id"] : undefined;
}

/**
 * @param {Record<string, string>} keys
 * @param {{pathParameters: {proxy: string}, headers: Record<string, string>, body: string, isBase64Encoded: boolean}} event
 * @returns {Promise<number>} the status
 */
async function receive(keys, event) {
  const body = Buffer.from(event.body, event.isBase64Encoded ? "base64" : "utf8");
  const sender = event.pathParameters.proxy;
  const id = verifiedId(sender, keys[sender], event.headers, body);
  if (!id) {
    console.warn("refused");
    return 401;
  }
  try {
    await dynamodb.send(
      new PutItemCommand({
        TableName: process.env.TABLE,
        Item: { pk: { S: id }, body: { B: body } },
        ConditionExpression: "attribute_not_exists(pk)",
      }),
    );
  } catch (error) {
    if (!(error instanceof ConditionalCheckFailedException)) throw error;
    console.log("duplicate", id);
    return 200;
  }
  await sqs.send(new SendMessageCommand({ QueueUrl: process.env.QUEUE_URL, MessageBody: id }));
  console.log("accepted", id);
  return 200;
}

async function main() {
  const secret = await new SecretsManagerClient().send(new GetSecretValueCommand({ SecretId: process.env.SECRET }));
  const keys = JSON.parse(secret.SecretString ?? "");
  await serve(async (event) => ({ statusCode: await receive(keys, event) }));
}

main();
