"""A worker of one's own, and moving a stack that holds pending events to it and back."""

import json
import shutil

import pytest

from harness.checkout import ROOT, built
from harness.senders import MYAZA_KEY, myaza
from harness.user import User, launcher, make_packages
from harness.wait import eventually

EXAMPLE = ROOT / "examples/own-worker"
PAYMENT = str(EXAMPLE / "payment.json")
STACK = ("--stack", "upgraded")


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """The example's two programs."""
    folder = tmp_path_factory.mktemp("own")
    for name in ("loyalty-pokea", "loyalty-worker"):
        shutil.copy(built(name), folder)
    yield folder
    shutil.rmtree(folder)


def test_an_own_handler_runs_locally_and_counts_a_resent_event_once(own, emulator, tmp_path):
    user = User(own / "loyalty-pokea", tmp_path, emulator)
    shutil.copy(EXAMPLE / "pokea.toml", tmp_path)
    with user.dev():
        user.send("payments", PAYMENT)
        user.pokea.wait_for("voucher:cus_1:1", "done")
        user.send("payments", PAYMENT)
        user.pokea.wait_for("evt_1", "done")
    assert user.pokea.json("records", "get", "points:cus_1") == [120]


def config(url, more=""):
    """It retries for an hour, so that nothing dies during a deployment on a busy machine."""
    return f"""
environment = "production"
sources.kyc.scheme = "myaza"
sources.payments.scheme = "stripe"
destinations.app = {{ url = "{url}", retries = {json.dumps(["5s"] * 720)} }}
{more}
[[routes]]
source = "kyc"
to = "app"
"""


LOYALTY = """
destinations.points = { handler = "loyalty", settings = { vouchers_to = "app" } }

[[routes]]
source = "payments"
to = "points"
"""


def test_an_upgrade_and_a_rollback_keep_the_url_the_keys_and_every_pending_event(
    binaries, own, emulator, app, tmp_path
):
    packages = ("--packages", str(make_packages(tmp_path / "packages", binaries)))
    worker = ("--worker", str(launcher(tmp_path / "own/bootstrap", own / "loyalty-worker")))
    old = (config(f"{app.url}/old"), packages)
    new = (config(f"{app.url}/new", LOYALTY), packages + worker)

    with User(binaries / "pokea", tmp_path / "project", emulator) as user:
        pokea = user.pokea.on(*STACK)

        def deploy(text, options):
            (user.folder / "pokea.toml").write_text(text)
            user.deploy(*options, "--generate-keys")
            outputs = user.describe("upgraded", "Output")
            code = emulator.functions.get_function_configuration(
                FunctionName=outputs["WorkerFunction"]
            )
            return outputs, code["CodeSha256"]

        def fingerprints():
            names = pokea.json("secret", "list")
            return {it["name"]: [key["fingerprint"] for key in it["keys"]] for it in names}

        def pile_up(path):
            """Leaves events that have failed at `path`, one with its body in the bucket."""
            app.answers[path] = (500, b"")
            webhooks = [myaza(), myaza(), myaza(data="".join(map(str, range(300_000))))]
            for webhook in webhooks:
                assert webhook.send(url).headers["pokea-outcome"] in ("accepted", "duplicate")
            eventually(lambda: all(app.attempts(it.id) for it in webhooks), "a failure of each")
            return webhooks

        def drain(webhooks, path):
            def is_drained():
                emulator.functions.invoke(FunctionName=first["SweepFunction"], Payload="{}")
                return all(app.deliveries(webhook.id) for webhook in webhooks)

            eventually(is_drained, "the pending events", seconds=400)
            for webhook in webhooks:
                pokea.wait_for(webhook.id, "done")
                again = myaza(id=webhook.id, body=webhook.body).send(url)
                assert again.headers["pokea-outcome"] == "duplicate"
                assert [(it.path, it.body) for it in app.deliveries(webhook.id)] == [
                    (path, webhook.body)
                ]
                assert len({it.headers["webhook-id"] for it in app.attempts(webhook.id)}) == 1

        pokea("init")
        first, old_code = deploy(*old)
        pokea("secret", "add", "kyc", stdin=MYAZA_KEY)
        pokea("secret", "add", "payments", stdin="whsec_for_tests")
        url, keys = user.url("upgraded", "kyc"), fingerprints()

        pending = pile_up("/old")
        user.send("payments", PAYMENT, *STACK)
        pokea.wait_for("evt_1", "unrouted")
        upgraded, new_code = deploy(*new)
        drain(pending, "/new")
        # Only the new build has this handler, and only the new configuration a route to it.
        pokea("events", "replay", "evt_1", "--yes")
        app.wait_for("voucher:cus_1:1")

        pending = pile_up("/new")
        del app.answers["/old"]
        rolled_back, last_code = deploy(*old)
        drain(pending, "/old")

        assert old_code == last_code != new_code
        assert first["Endpoint"] == upgraded["Endpoint"] == rolled_back["Endpoint"]
        assert fingerprints() == keys
        assert pokea.json("records", "get", "points:cus_1") == [120]
        assert emulator.s3.list_objects_v2(Bucket=first["Bucket"])["KeyCount"] >= 2
