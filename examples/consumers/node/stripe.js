// An application in the middle of its move behind Pokea: Stripe's events reach it both ways, and
// it acts on each of them once. See docs/guides/stripe.md.
//
//     npm ci
//     STRIPE_WEBHOOK_SECRET=whsec_... POKEA_KEY=whsec_... PORT=3000 node stripe.js

import Stripe from "stripe";

import { handleOnce } from "./once.js";
import { app, fromPokea, listen } from "./server.js";

/**
 * Only Stripe's own id is the same both ways. It is in the body, which both signatures cover.
 * @param {import("express").Request} request
 * @param {import("express").Response} response
 */
function handle(request, response) {
  /** @type {Stripe.Event} */
  const event = JSON.parse(request.body.toString());
  handleOnce(event.id, request.body);
  response.sendStatus(204);
}

/**
 * Lets through only what Stripe has signed.
 * @type {import("express").RequestHandler}
 */
function fromStripe(request, response, next) {
  try {
    const signature = request.get("stripe-signature") ?? "";
    const secret = process.env.STRIPE_WEBHOOK_SECRET ?? "";
    Stripe.webhooks.constructEvent(request.body, signature, secret);
  } catch (error) {
    if (!(error instanceof Stripe.errors.StripeSignatureVerificationError)) throw error;
    response.sendStatus(401);
    return;
  }
  next();
}

app.post("/stripe", fromStripe, handle); // The old way. Remove it when the move is over.
app.post("/hooks", fromPokea, handle);

listen();
