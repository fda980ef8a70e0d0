// A Stripe endpoint, at POST /webhook.
//
//     STRIPE_WEBHOOK_SECRET=whsec_... node stripe.js

import express from "express";
import Stripe from "stripe";

import { HOST, PORT, act, required } from "./shared.js";

const secret = required("STRIPE_WEBHOOK_SECRET");
const app = express();

app.post("/webhook", express.raw({ type: "application/json" }), (request, response) => {
  let event;
  try {
    const signature = request.get("stripe-signature") ?? "";
    event = Stripe.webhooks.constructEvent(request.body, signature, secret);
  } catch {
    response.sendStatus(400);
    return;
  }
  if (event.type === "payment_intent.succeeded") {
    const { amount, description } = event.data.object;
    act({ id: event.id, amount, description, tenant: request.query.tenant });
  }
  response.json({ received: true });
});

app.listen(PORT, HOST);
