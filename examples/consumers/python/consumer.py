"""An application that takes events from Pokea, and acts on each of them once.

    pip install -r requirements.txt
    POKEA_KEY=whsec_... PORT=3000 python consumer.py

POKEA_KEY is what `pokea secret add app --generate` prints.
"""

import os
import sqlite3
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook, WebhookVerificationError

DATABASE = "app.db"
LARGEST_BODY = 4 * 1024 * 1024
"""An event has up to 3 MiB, and a route that reconciles adds the state."""

pokea = Webhook(os.environ["POKEA_KEY"])


def work(db: sqlite3.Connection, body: bytes) -> None:
    """Your business. It must write through `db`, so that it commits together with the id."""
    db.execute("INSERT INTO work (body) VALUES (?)", [body])


def handle_once(delivery_id: str, body: bytes) -> None:
    # One transaction: a crash leaves neither the id nor the work, and a racing copy waits.
    with closing(sqlite3.connect(DATABASE, timeout=10)) as db, db:
        claim = "INSERT INTO handled (id) VALUES (?) ON CONFLICT DO NOTHING"
        if db.execute(claim, [delivery_id]).rowcount == 1:
            work(db, body)


class Hooks(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.send_response(self.receive())
        self.end_headers()

    def receive(self) -> int:
        length = self.headers.get("content-length", "")
        if not length.isdecimal() or int(length) > LARGEST_BODY:
            return 400
        body = self.rfile.read(int(length))
        try:
            # Verify the bytes as they came: parsing and writing them again breaks the signature.
            pokea.verify(body, dict(self.headers), json_parse=False)
        except WebhookVerificationError:
            return 401
        try:
            # This id is the same on every attempt. It is signed, unlike the `pokea-*` headers.
            handle_once(self.headers["webhook-id"], body)
        except sqlite3.Error as error:
            self.log_error("not handled: %s", error)
            return 500  # Pokea tries again.
        return 204


if __name__ == "__main__":
    with closing(sqlite3.connect(DATABASE)) as db:
        db.execute("CREATE TABLE IF NOT EXISTS handled (id TEXT PRIMARY KEY)")
        db.execute("CREATE TABLE IF NOT EXISTS work (body BLOB NOT NULL)")
    address = ("127.0.0.1", int(os.environ.get("PORT", "3000")))
    ThreadingHTTPServer(address, Hooks).serve_forever()
