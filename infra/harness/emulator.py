"""MiniStack, with IAM enforced. `python -m harness.emulator COMMAND...` runs a command on one."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import boto3
from botocore.config import Config

from harness.checkout import TOOLS
from harness.loopback import (
    HOST,
    clean_environment,
    clean_up_on_sigterm,
    free_port,
    is_listening,
    running,
)
from harness.wait import eventually

REGION = "us-east-1"
ARTIFACTS = "artifacts"
"""The bucket that `sam deploy` uploads to."""


class Emulator:
    """The way to a running MiniStack, for boto3, SAM and any other process."""

    def __init__(self, port: int, folder: Path) -> None:
        self.url = f"http://{HOST}:{port}"
        self.env = clean_environment() | {
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_REGION": REGION,
            "AWS_DEFAULT_REGION": REGION,
            "AWS_ENDPOINT_URL": self.url,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": str(folder / "no-config"),
            "AWS_SHARED_CREDENTIALS_FILE": str(folder / "no-credentials"),
            "SAM_CLI_TELEMETRY": "0",
            "SAM_CLI_POLL_DELAY": "1",
            "__SAM_CLI_APP_DIR": str(folder),
        }
        self.env["PATH"] = f"{self.env['PATH']}:{TOOLS / 'sam/bin'}"
        # SAM's weekly update check ignores the telemetry switch.
        checked = {"lastVersionCheck": 4102444800, "telemetryEnabled": False}
        (folder / "metadata.json").write_text(json.dumps(checked))

        session = boto3.Session("test", "test", region_name=REGION)
        url, config = self.url, Config(proxies={}, read_timeout=180)
        self.apigateway = session.client("apigateway", endpoint_url=url, config=config)
        self.apigatewayv2 = session.client("apigatewayv2", endpoint_url=url, config=config)
        self.cloudformation = session.client("cloudformation", endpoint_url=url, config=config)
        self.dynamodb = session.client("dynamodb", endpoint_url=url, config=config)
        self.events = session.client("events", endpoint_url=url, config=config)
        self.functions = session.client("lambda", endpoint_url=url, config=config)
        self.iam = session.client("iam", endpoint_url=url, config=config)
        self.kms = session.client("kms", endpoint_url=url, config=config)
        self.route53 = session.client("route53", endpoint_url=url, config=config)
        self.s3 = session.client("s3", endpoint_url=url, config=config)
        self.secrets = session.client("secretsmanager", endpoint_url=url, config=config)
        self.sns = session.client("sns", endpoint_url=url, config=config)
        self.sqs = session.client("sqs", endpoint_url=url, config=config)

    def sam(self, *args: str, cwd: Path) -> subprocess.CompletedProcess[str]:
        """Runs the real SAM CLI. Both of its outputs are in `stdout`."""
        return subprocess.run(
            [TOOLS / "sam/bin/sam", *args],
            env=self.env,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def source_url(self, endpoint: str, source: str) -> str:
        """A source's URL behind a stack's endpoint, in the form that needs no DNS."""
        parts = urlsplit(endpoint)
        api, stage = parts.netloc.split(".")[0], parts.path or "/$default"
        return f"{self.url}/_aws/execute-api/{api}{stage}/webhooks/{source}"

    def env_of_user(self, name: str, policy_arn: str) -> dict[str, str]:
        """The variables of a new IAM user who has one policy and nothing else."""
        self.iam.create_user(UserName=name)
        self.iam.attach_user_policy(UserName=name, PolicyArn=policy_arn)
        key = self.iam.create_access_key(UserName=name)["AccessKey"]
        return self.env | {
            "AWS_ACCESS_KEY_ID": key["AccessKeyId"],
            "AWS_SECRET_ACCESS_KEY": key["SecretAccessKey"],
        }


@contextmanager
def start(folder: Path) -> Iterator[Emulator]:
    """Runs MiniStack on a free port, with its files and its log in `folder`."""
    port = free_port()
    emulator = Emulator(port, folder)
    env = emulator.env | {
        "AUTH": "true",
        "BIND_HOST": HOST,
        "GATEWAY_PORT": str(port),
        "SFTP_ENABLED": "0",
        "IOT_MTLS_ENABLED": "0",
        "LOG_LEVEL": "WARNING",
        "TMPDIR": str(folder),
        # It would otherwise clean up containers on a machine that has Docker.
        "DOCKER_HOST": f"unix://{folder}/no-docker",
    }
    log = folder / "ministack.log"
    with running([TOOLS / "emulator/bin/ministack"], env, folder, log):
        eventually(lambda: is_listening(port), f"MiniStack to start; see {log}")
        emulator.s3.create_bucket(Bucket=ARTIFACTS)
        yield emulator


def main() -> int:
    clean_up_on_sigterm()
    with tempfile.TemporaryDirectory() as folder, start(Path(folder)) as emulator:
        return subprocess.call(sys.argv[1:], env=emulator.env)


if __name__ == "__main__":
    sys.exit(main())
