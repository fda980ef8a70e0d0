// A GitHub endpoint on Octokit, at POST /api/github/webhooks.
//
//     GITHUB_WEBHOOK_SECRET=... node github.js

import { createServer } from "node:http";

import { Webhooks, createNodeMiddleware } from "@octokit/webhooks";

import { HOST, PORT, act, required } from "./shared.js";

const webhooks = new Webhooks({ secret: required("GITHUB_WEBHOOK_SECRET") });

webhooks.on("issues.opened", ({ id, name, payload }) => {
  act({ id, name, title: payload.issue.title });
});

webhooks.on("push", ({ id, name, payload }) => {
  act({ id, name, ref: payload.ref });
});

createServer(createNodeMiddleware(webhooks)).listen(PORT, HOST);
