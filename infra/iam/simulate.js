// Judges requests with an IAM simulator that shares nothing with the emulator. It reads a JSON
// list of {policies, action, resource}, and writes a JSON list of verdicts.

import { text } from "node:stream/consumers";

import { runSimulation } from "@cloud-copilot/iam-simulate";

const ACCOUNT = "000000000000";

/** @type {{policies: object[], action: string, resource: string}[]} */
const requests = JSON.parse(await text(process.stdin));
const verdicts = [];
for (const { policies, action, resource } of requests) {
  const response = await runSimulation(
    {
      identityPolicies: policies.map((policy, index) => ({ name: `policy-${index}`, policy })),
      serviceControlPolicies: [],
      resourceControlPolicies: [],
      request: {
        principal: `arn:aws:iam::${ACCOUNT}:role/caller`,
        action,
        resource: { resource, accountId: ACCOUNT },
        contextVariables: {},
      },
    },
    {},
  );
  verdicts.push(response.resultType === "error" ? JSON.stringify(response.errors) : response.overallResult);
}
console.log(JSON.stringify(verdicts));
