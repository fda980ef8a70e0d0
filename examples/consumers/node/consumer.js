// An application that takes events from Pokea, and acts on each of them once.
//
//     npm ci
//     POKEA_KEY=whsec_... PORT=3000 node consumer.js
//
// POKEA_KEY is what `pokea secret add app --generate` prints.

import { handleOnce } from "./once.js";
import { app, fromPokea, listen } from "./server.js";

// If this throws, Express answers 500 and Pokea tries again.
app.post("/hooks", fromPokea, (request, response) => {
  // It is signed, and the same on every attempt. The `pokea-*` headers are not signed.
  handleOnce(String(request.get("webhook-id")), request.body);
  response.sendStatus(204);
});

listen();
