"""Seeded bodies of an exact size, in the shapes that Stripe, GitHub and Shopify send.

What a body costs depends on how well it compresses, so each has its sender's mix of repeated names,
random ids and free text.
"""

import json
import random
import string
import time
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]

API = "https://api.github.com"
USER_LINKS = "followers following gists starred subscriptions organizations repos events received"
REPOSITORY_LINKS = (
    "forks keys collaborators teams hooks issue_events events assignees branches tags blobs"
    " git_tags git_refs trees statuses languages stargazers contributors subscribers subscription"
    " commits git_commits comments issue_comment contents compare merges archive downloads issues"
    " pulls milestones notifications labels releases deployments"
)
REPOSITORY_FLAGS = (
    "private fork has_issues has_projects has_downloads has_wiki has_pages has_discussions archived"
    " disabled allow_forking is_template web_commit_signoff_required"
)
REPOSITORY_COUNTS = "size stargazers_count watchers_count forks_count open_issues_count"
PAYMENT_OPTIONS = (
    "application application_fee_amount automatic_payment_methods canceled_at cancellation_reason"
    " invoice last_payment_error next_action on_behalf_of processing receipt_email review"
    " setup_future_usage shipping source statement_descriptor transfer_data transfer_group"
)

_random = random.Random(1)
_WORDS = ["".join(_random.choices("etaoinshrdlucmp", k=_random.randint(2, 8))) for _ in range(300)]


def stripe(size: int) -> bytes:
    """Indented, as Stripe's are."""
    payment: Json = {
        "id": _id("pi_"),
        "object": "payment_intent",
        "amount": _random.randrange(100_000),
        "created": _seconds(),
        "currency": "usd",
        "customer": _id("cus_", 14),
        "status": "succeeded",
        "description": "",
    }
    event = {
        "id": _id("evt_"),
        "object": "event",
        "api_version": "2026-09-30",
        "created": _seconds(),
        "data": {"object": payment},
        "livemode": True,
        "pending_webhooks": 1,
        "request": {"id": _id("req_", 14), "idempotency_key": uuid()},
        "type": "payment_intent.succeeded",
    }
    payment |= dict.fromkeys(PAYMENT_OPTIONS.split()[: size // 110])
    payment["charges"] = []

    def charge() -> Json:
        card = {"brand": "visa", "fingerprint": _id("", 16), "last4": "4242"}
        return {"id": _id("ch_"), "paid": True, "payment_method": _id("pm_"), "card": card}

    return _fill(event, size, payment["charges"], charge, (payment, "description"), indent=2)


def github(size: int) -> bytes:
    """An issue's event, or from 20 KB on a pull request's, which names three repositories."""
    owner, name = _user(), "-".join(_random.choices(_WORDS, k=2))
    repository = _repository(owner, name)
    subject: Json = {"id": _number(), "title": _text(40), "user": _user(), "body": ""}
    subject |= {"state": "open", "created_at": _time(), "labels": []}
    if size >= 20_000:
        author = subject["user"]
        subject["head"] = {"sha": _hex(40), "user": author, "repo": _repository(author, name)}
        subject["base"] = {"sha": _hex(40), "user": owner, "repo": repository}
    event = {
        "action": "opened",
        "pull_request" if size >= 20_000 else "issue": subject,
        "repository": repository,
        "sender": subject["user"],
    }
    subject["assignees"] = []
    return _fill(event, size, subject["assignees"], _user, (subject, "body"))


def shopify(size: int) -> bytes:
    """An order, whose bulk is its lines."""

    def line() -> Json:
        ids = {"id": _number(), "product_id": _number(), "variant_id": _number()}
        price = {"amount": f"{_random.randrange(10_000) / 100:.2f}", "currency_code": "USD"}
        prices = {"price_set": {"shop_money": price, "presentment_money": price}}
        return ids | {"title": _text(30), "sku": _id("SKU-", 6), "quantity": 1} | prices

    order: Json = {"id": (number := _number()), "created_at": _time(), "updated_at": _time()}
    order |= {"admin_graphql_api_id": f"gid://shopify/Order/{number}", "currency": "USD"}
    order |= {"financial_status": "paid", "note": "", "line_items": []}
    return _fill(order, size, order["line_items"], line, (order, "note"))


def uuid() -> str:
    return "-".join(map(_hex, (8, 4, 4, 4, 12)))


def _fill(
    event: Json,
    size: int,
    items: list[Json],
    item: Callable[[], Json],
    text: tuple[Json, str],
    indent: int | None = None,
) -> bytes:
    """Adds items while they fit, and then makes up the size with the field that `text` names."""

    def encode() -> bytes:
        return json.dumps(event, indent=indent, separators=None if indent else (",", ":")).encode()

    empty = len(encode())
    assert empty <= size, f"this shape needs {empty} bytes"
    items.append(item())
    items.extend(item() for _ in range((size - empty) // (len(encode()) - empty)))
    while len(encode()) > size:
        items.pop()
    holder, field = text
    holder[field] = _text(size - len(encode()))
    return encode()


def _user() -> Json:
    login, number = _random.choice(_WORDS) + _hex(4), _number() % 10**8
    links = {f"{link}_url": f"{API}/users/{login}/{link}" for link in USER_LINKS.split()}
    user = {"login": login, "id": number, "node_id": _id("U_", 10), "url": f"{API}/users/{login}"}
    avatar = f"https://avatars.githubusercontent.com/u/{number}?v=4"
    return user | {"avatar_url": avatar} | links | {"type": "User", "site_admin": False}


def _repository(owner: Json, name: str) -> Json:
    path = f"{owner['login']}/{name}"
    return (
        {"id": _number(), "node_id": _id("R_", 10), "name": name, "full_name": path}
        | {"owner": owner, "description": _text(60), "url": f"{API}/repos/{path}"}
        | {f"{link}_url": f"{API}/repos/{path}/{link}" for link in REPOSITORY_LINKS.split()}
        | {field: _time() for field in ("created_at", "updated_at", "pushed_at")}
        | {flag: _random.random() < 0.5 for flag in REPOSITORY_FLAGS.split()}
        | {count: _random.randrange(2000) for count in REPOSITORY_COUNTS.split()}
    )


def _id(prefix: str, length: int = 24) -> str:
    return prefix + "".join(_random.choices(string.ascii_letters + string.digits, k=length))


def _hex(length: int) -> str:
    return f"{_random.getrandbits(4 * length):0{length}x}"


def _number() -> int:
    return _random.randrange(10**12, 10**13)


def _seconds() -> int:
    return 1_790_000_000 + _random.randrange(10**7)


def _time() -> str:
    return time.strftime("%FT%TZ", time.gmtime(_seconds()))


def _text(length: int) -> str:
    return " ".join(_random.choices(_WORDS, k=length))[:length]
