import { App, Stack } from "aws-cdk-lib";

import { Pokea } from "./pokea";

const app = new App();

// Keys never go here: see `pokea secret --help`.
new Pokea(new Stack(app, "STACK_NAME"), "Inbox", {
  config: "pokea.toml",
  parameters: { AlarmEmail: "ALARM_EMAIL" },
  tags: { application: "pokea" },
});

// For the sandbox, put your application's URL in its file and take this in.
// new Pokea(new Stack(app, "STACK_NAME-sandbox"), "Inbox", { config: "pokea.sandbox.toml" });
