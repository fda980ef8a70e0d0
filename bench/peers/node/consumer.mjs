// The consumer that a team would write beside that receiver: claim, POST, mark done.

import { DynamoDBClient, UpdateItemCommand } from "@aws-sdk/client-dynamodb";

import { serve } from "./runtime.mjs";

const LEASE_SECONDS = 60;
const dynamodb = new DynamoDBClient();

/** @param {string} id */
async function deliver(id) {
  const now = Math.floor(Date.now() / 1000);
  const item = { TableName: process.env.TABLE, Key: { pk: { S: id } } };
  const { Attributes } = await dynamodb.send(
    new UpdateItemCommand({
      ...item,
      UpdateExpression: "SET leased_until = :until",
      ConditionExpression: "attribute_not_exists(done_at) AND (attribute_not_exists(leased_until) OR leased_until < :now)",
      ExpressionAttributeValues: { ":until": { N: `${now + LEASE_SECONDS}` }, ":now": { N: `${now}` } },
      ReturnValues: "ALL_NEW",
    }),
  );
  const reply = await fetch(process.env.APPLICATION ?? "", {
    method: "POST",
    headers: { "content-type": "application/json", "webhook-id": id },
    body: Buffer.from(Attributes?.body.B ?? []),
  });
  await reply.arrayBuffer();
  if (!reply.ok) throw new Error(`status ${reply.status}`);
  await dynamodb.send(
    new UpdateItemCommand({
      ...item,
      UpdateExpression: "SET done_at = :now",
      ExpressionAttributeValues: { ":now": { N: `${now}` } },
    }),
  );
  console.log("delivered", id);
}

/** @param {{Records: {messageId: string, body: string}[]}} event */
async function consume({ Records }) {
  const results = await Promise.allSettled(Records.map((record) => deliver(record.body)));
  const failed = Records.filter((_, index) => results[index].status === "rejected");
  return { batchItemFailures: failed.map((record) => ({ itemIdentifier: record.messageId })) };
}

serve(consume);
