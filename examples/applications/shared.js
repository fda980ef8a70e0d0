// What the five applications share: their settings, and a stand-in for their business.

export const HOST = "127.0.0.1";
export const PORT = Number(process.env.PORT ?? 3000);

/**
 * An environment variable that must be set.
 * @param {string} name
 */
export function required(name) {
  const value = process.env[name];
  if (!value) throw new Error(`${name} is not set`);
  return value;
}

/**
 * Your business goes here. This prints what the application has learnt, as one line of JSON.
 * @param {Record<string, unknown>} facts
 */
export function act(facts) {
  console.log(JSON.stringify(facts));
}
