// A Slack app on Bolt, which takes events at POST /slack/events.
//
//     SLACK_SIGNING_SECRET=... SLACK_BOT_TOKEN=xoxb-... SLACK_BOT_ID=B... SLACK_BOT_USER_ID=U... \
//       node slack.js

import { App } from "@slack/bolt";

import { HOST, PORT, act, required } from "./shared.js";

const app = new App({
  signingSecret: required("SLACK_SIGNING_SECRET"),
  token: required("SLACK_BOT_TOKEN"),
  // Without these three, Bolt asks Slack's `auth.test` who it is, and the example needs a workspace.
  botId: required("SLACK_BOT_ID"),
  botUserId: required("SLACK_BOT_USER_ID"),
  tokenVerificationEnabled: false,
});

app.event("app_mention", async ({ body, context, event }) => {
  act({ id: body.event_id, team: context.teamId, text: event.text });
});

await app.start({ host: HOST, port: PORT });
