// What both applications share: an Express server, and the check of Pokea's signature.

import express from "express";
import { Webhook, WebhookVerificationError } from "standardwebhooks";

const pokea = new Webhook(process.env.POKEA_KEY ?? "");

export const app = express();

// The bytes as they came: parsing and writing them again breaks the signature. An event has up to
// 3 MiB, and a route that reconciles adds the state.
app.use(express.raw({ type: () => true, limit: "4mb" }));

/**
 * Lets through only what Pokea has signed.
 * @type {express.RequestHandler}
 */
export function fromPokea(request, response, next) {
  request.body ??= Buffer.alloc(0);
  try {
    const headers = /** @type {Record<string, string>} */ (request.headers);
    pokea.verify(request.body, headers, { jsonParse: false });
  } catch (error) {
    if (!(error instanceof WebhookVerificationError)) throw error;
    response.sendStatus(401);
    return;
  }
  next();
}

export function listen() {
  app.listen(Number(process.env.PORT ?? 3000), "127.0.0.1");
}
