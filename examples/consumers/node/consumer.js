// An application that takes events from Pokea, whoever sent them, and acts on each of them once.
//
//     npm ci
//     POKEA_KEY=whsec_... PORT=3000 node consumer.js
//
// POKEA_KEY is what `pokea secret add app --generate` prints.

import express from "express";
import { Webhook, WebhookVerificationError } from "standardwebhooks";

import { handleOnce } from "./once.js";

const pokea = new Webhook(process.env.POKEA_KEY ?? "");
const app = express();

// Verify the bytes as they came: parsing and writing them again breaks the signature. An event has up to
// 3 MiB, and a route that reconciles adds the state.
app.use(express.raw({ type: () => true, limit: "4mb" }));

// If this throws, Express answers 500 and Pokea tries again.
app.post("/hooks", (request, response) => {
  const body = request.body ?? Buffer.alloc(0);
  try {
    const headers = /** @type {Record<string, string>} */ (request.headers);
    pokea.verify(body, headers, { jsonParse: false });
  } catch (error) {
    if (!(error instanceof WebhookVerificationError)) throw error;
    response.sendStatus(401);
    return;
  }
  // This id is signed, and the same on every attempt. The `pokea-*` headers are not signed.
  handleOnce(String(request.get("webhook-id")), body);
  response.sendStatus(204);
});

app.listen(Number(process.env.PORT ?? 3000), "127.0.0.1");
