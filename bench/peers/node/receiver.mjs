// The receiver that a team would write in Node, bundled and minified as AWS advises.

import { createHmac, timingSafeEqual } from "node:crypto";
import { request } from "node:http";
import { buffer } from "node:stream/consumers";

import { ConditionalCheckFailedException, DynamoDBClient, PutItemCommand } from "@aws-sdk/client-dynamodb";
import { GetSecretValueCommand, SecretsManagerClient } from "@aws-sdk/client-secrets-manager";
import { SendMessageCommand, SQSClient } from "@aws-sdk/client-sqs";

const WINDOW_SECONDS = 300;
const dynamodb = new DynamoDBClient();
const sqs = new SQSClient();

/**
 * @param {string} key
 * @param {string} header
 * @param {Buffer} body
 */
function verify(key, header, body) {
  const [, time, signature] = /^t=(\d+),v1=([0-9a-f]{64})$/.exec(header) ?? [];
  if (!time || Math.abs(Date.now() / 1000 - Number(time)) > WINDOW_SECONDS) return false;
  const expected = createHmac("sha256", key).update(`${time}.`).update(body).digest();
  return timingSafeEqual(expected, Buffer.from(signature, "hex"));
}

/**
 * @param {string} key
 * @param {{headers: Record<string, string>, body: string, isBase64Encoded: boolean}} event
 * @returns {Promise<number>} the status
 */
async function receive(key, event) {
  const body = Buffer.from(event.body, event.isBase64Encoded ? "base64" : "utf8");
  if (!verify(key, event.headers["x-myaza-signature-v2"] ?? "", body)) {
    console.warn("refused");
    return 401;
  }
  const { id } = JSON.parse(body.toString());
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

/**
 * One call to the Lambda Runtime API, in place of the managed runtime's client.
 * @param {string} path
 * @param {string} [body]
 */
async function runtime(path, body) {
  const url = `http://${process.env.AWS_LAMBDA_RUNTIME_API}/2018-06-01/runtime/invocation/${path}`;
  /** @type {import("node:http").IncomingMessage} */
  const reply = await new Promise((resolve, reject) => {
    request(url, { method: body ? "POST" : "GET" }, resolve).on("error", reject).end(body);
  });
  return { id: reply.headers["lambda-runtime-aws-request-id"], body: await buffer(reply) };
}

async function main() {
  const secret = await new SecretsManagerClient().send(new GetSecretValueCommand({ SecretId: process.env.SECRET }));
  const key = JSON.parse(secret.SecretString ?? "").kyc;
  for (;;) {
    const { id, body } = await runtime("next");
    const statusCode = await receive(key, JSON.parse(body.toString()));
    await runtime(`${id}/response`, JSON.stringify({ statusCode }));
  }
}

main();
