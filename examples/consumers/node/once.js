// The application's database, and the one way to do an event's work.

import Database from "libsql";

const db = new Database("app.db");
db.exec(`
  PRAGMA busy_timeout = 10000;
  CREATE TABLE IF NOT EXISTS handled (id TEXT PRIMARY KEY);
  CREATE TABLE IF NOT EXISTS work (body BLOB NOT NULL);
`);

/**
 * Your business. It must write through `db`, so that it commits together with the id.
 * @param {Buffer} body
 */
function work(body) {
  db.prepare("INSERT INTO work (body) VALUES (?)").run([body]);
}

/**
 * One transaction: a crash leaves neither the id nor the work, and a racing copy waits.
 * @param {string} id
 * @param {Buffer} body
 */
export function handleOnce(id, body) {
  const claim = db.prepare("INSERT INTO handled (id) VALUES (?) ON CONFLICT DO NOTHING");
  db.transaction(() => {
    if (claim.run([id]).changes === 1) work(body);
  })();
}
