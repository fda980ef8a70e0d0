// The endpoint of a Shopify app that serves many shops, at POST /webhooks.
//
//     SHOPIFY_API_KEY=... SHOPIFY_API_SECRET=... node shopify.js

import "@shopify/shopify-api/adapters/node";

import { ApiVersion, shopifyApi } from "@shopify/shopify-api";
import express from "express";

import { HOST, PORT, act, required } from "./shared.js";

const shopify = shopifyApi({
  apiKey: required("SHOPIFY_API_KEY"),
  apiSecretKey: required("SHOPIFY_API_SECRET"),
  apiVersion: ApiVersion.January26,
  hostName: `${HOST}:${PORT}`,
  isEmbeddedApp: false,
});
const app = express();

app.post("/webhooks", express.text({ type: "*/*" }), async (request, response) => {
  const webhook = await shopify.webhooks.validate({
    rawBody: request.body,
    rawRequest: request,
    rawResponse: response,
  });
  if (!webhook.valid) {
    response.sendStatus(401);
    return;
  }
  // Most bodies do not name their shop. Only a header does.
  const { webhookId, topic, domain, apiVersion, eventId, triggeredAt } = webhook;
  const payload = JSON.parse(request.body);
  act({ id: webhookId, topic, domain, apiVersion, eventId, triggeredAt, payload });
  response.sendStatus(200);
});

app.listen(PORT, HOST);
