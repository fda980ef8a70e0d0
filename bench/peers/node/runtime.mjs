// A minimal client of the Lambda Runtime API, in place of the managed runtime's.

import { request } from "node:http";
import { buffer } from "node:stream/consumers";

/**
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

/** @param {(event: any) => Promise<object>} handler */
export async function serve(handler) {
  for (;;) {
    const { id, body } = await runtime("next");
    await runtime(`${id}/response`, JSON.stringify(await handler(JSON.parse(body.toString()))));
  }
}
