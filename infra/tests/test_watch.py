"""The functions under `cargo lambda watch`, driven as docs/testing.md says."""

import json
import subprocess
from contextlib import ExitStack

from harness import watch
from harness.checkout import FUNCTIONS, ROOT, TOOLS
from harness.loopback import HOST, free_port, is_listening, running
from harness.wait import eventually


def test_a_sample_event_is_accepted_delivered_and_then_a_duplicate(
    new_stack, app, binaries, pokea, tmp_path
):
    stack, port = new_stack("watch"), free_port()
    with ExitStack() as processes:
        env = processes.enter_context(watch.surroundings(stack, app, port))
        # cargo-lambda would compile each function anew, so it is given the functions already built.
        command = [*watch.COMMAND, "--invoke-port", str(port), "--only-lambda-apis"]
        processes.enter_context(running(command, env, ROOT, tmp_path / "watch.log"))
        eventually(lambda: is_listening(port), "cargo lambda watch")
        for name in ("pokea-receive", "pokea-worker"):
            runtime = {
                "AWS_LAMBDA_RUNTIME_API": f"http://{HOST}:{port}/.rt/{name}",
                "AWS_LAMBDA_FUNCTION_NAME": name,
                "AWS_LAMBDA_FUNCTION_VERSION": "1",
                "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": "512",
            }
            log = tmp_path / f"{name}.log"
            processes.enter_context(running([binaries / name], env | runtime, ROOT, log))

        sample = json.loads((ROOT / "events/receive-http-api.json").read_text())["body"]
        (tmp_path / "body.json").write_text(sample)
        event = tmp_path / "event.json"
        event.write_text(pokea("send", "kyc", "body.json", "--lambda-event", "--stack", "watch"))

        def accepted():
            invoke = [TOOLS / "sam/bin/cargo-lambda", "lambda", "invoke", "pokea-receive"]
            options = ["--invoke-address", HOST, "--invoke-port", str(port), "--data-file", event]
            answer = json.loads(subprocess.check_output([*invoke, *options], env=env, cwd=ROOT))
            return answer if answer["statusCode"] == 200 else None

        eventually(accepted, "a 200")
        assert app.wait_for(json.loads(sample)["id"]).body == sample.encode()
        assert eventually(accepted, "a 200")["headers"]["pokea-outcome"] == "duplicate"
        assert stack.log() == ""


def test_cargo_lambda_can_find_each_function():
    """cargo-lambda runs `cargo run --bin NAME` at the root, which sees only default members."""
    command = ["cargo", "metadata", "--no-deps", "--format-version", "1"]
    workspace = json.loads(subprocess.check_output(command, cwd=ROOT))
    members = workspace["workspace_default_members"]
    packages = [package for package in workspace["packages"] if package["id"] in members]
    assert {package["name"] for package in packages} >= {f"pokea-{name}" for name in FUNCTIONS}
    assert [package["default_run"] for package in packages if package["default_run"]] == ["pokea"]
