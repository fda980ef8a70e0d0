// An endpoint for Twilio's status callbacks, at /message-status. The application has put its own
// order number in the query of each callback's URL.
//
//     TWILIO_AUTH_TOKEN=... node twilio.js

import express from "express";
import twilio from "twilio";

import { HOST, PORT, act, required } from "./shared.js";

const fromTwilio = twilio.webhook(required("TWILIO_AUTH_TOKEN"));
const app = express();

app.post("/message-status", express.urlencoded(), fromTwilio, (request, response) => {
  const { MessageSid, MessageStatus, To } = request.body;
  act({ id: MessageSid, status: MessageStatus, to: To, order: request.query.order });
  response.sendStatus(204);
});

app.listen(PORT, HOST);
