"""The real template, deployed by the real `sam deploy`, running the workspace's binaries."""

import json
import shlex
import shutil
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from harness import iam, template
from harness.checkout import FUNCTIONS, ROOT
from harness.cli import Pokea
from harness.emulator import ARTIFACTS, Emulator
from harness.proxy import Proxy
from harness.senders import ALKAX_KEY, MYAZA_KEY
from harness.wait import eventually

T = TypeVar("T")

SOURCE_KEYS = {"kyc": MYAZA_KEY, "returns": ALKAX_KEY}
DESTINATION_KEY = "whsec_ZGVzdGluYXRpb24ta2V5LWZvci10ZXN0cy0zMmIhISE="


def plain_config(url: str, environment: str = "production") -> str:
    """Both senders to one destination, which is retried after a second, five times."""
    return f"""
environment = "{environment}"
sources.kyc.scheme = "myaza"
sources.returns.scheme = "alkax"
routes = [{{ source = "kyc", to = "app" }}, {{ source = "returns", to = "app" }}]

[destinations.app]
url = "{url}"
retries = ["1s", "1s", "1s", "1s", "1s"]
"""


class DeployFailed(Exception):
    """Holds what SAM printed."""


class Stack(ExitStack):
    """A project folder and its stack. Each function reaches the emulator by its own proxy."""

    def __init__(self, emulator: Emulator, name: str, folder: Path, binaries: Path) -> None:
        super().__init__()
        self.emulator, self.name, self.folder, self.binaries = emulator, name, folder, binaries
        self.outputs: dict[str, str] = {}
        self._final_denials: list[str] | None = None
        self.proxy = {function: self.enter_context(Proxy(emulator.url)) for function in FUNCTIONS}
        self.operator_proxy = self.enter_context(Proxy(emulator.url))
        self.callback(self.delete)
        for path in ("template.yaml", "samconfig.toml"):
            shutil.copy(ROOT / path, folder)
        shutil.copytree(ROOT / "infra/layer", folder / "infra/layer", symlinks=True)
        for function in FUNCTIONS:
            self.package(function)

    def package(self, function: str) -> None:
        # The package is a script that runs the binary. Zipping four debug builds would take most of
        # the time, and the emulator's logs miss what a function prints after its last answer.
        binary = shlex.quote(str(self.binaries / f"pokea-{function}"))
        log = shlex.quote(str(self.folder / f"{function}.log"))
        settings = template.resources("AWS::Lambda::Function")[f"{function.title()}Function"]
        bootstrap = self.folder / "functions" / function / "bootstrap"
        bootstrap.parent.mkdir(parents=True)
        bootstrap.write_text(
            "#!/bin/sh\n"
            # The emulator has no memory limit. This cap counts even memory that is never touched.
            f"ulimit -d {settings['MemorySize'] * 1024}\n"
            f"export AWS_ENDPOINT_URL={self.proxy[function].url}\n"
            "export RUST_LOG=trace AWS_LAMBDA_LOG_LEVEL=TRACE RUST_BACKTRACE=full\n"
            f"exec {binary} >>{log} 2>&1\n"
        )
        bootstrap.chmod(0o755)

    def deploy(self, config: str, **parameters: str) -> None:
        """Creates or updates the stack. Parameters that are not given keep their values."""
        # A call is judged by the policy that was deployed when it was made.
        self.record_calls()
        path = self.folder / "pokea.toml"
        path.write_text(config)
        # As `pokea deploy` would choose for an account of this size.
        first = {} if self.outputs else {"WorkerConcurrency": "50"}
        overrides = {"ConfigPath": str(path)} | first | parameters
        done = self.emulator.sam(
            *("deploy", "--stack-name", self.name, "--no-confirm-changeset"),
            *("--no-resolve-s3", "--s3-bucket", ARTIFACTS),
            *("--parameter-overrides", *(f'{name}="{text}"' for name, text in overrides.items())),
            cwd=self.folder,
        )
        for proxy in self.proxy.values():
            proxy.take_requests()  # These calls were made under either policy.
        if done.returncode != 0:
            raise DeployFailed(done.stdout)
        [stack] = self.emulator.cloudformation.describe_stacks(StackName=self.name)["Stacks"]
        self.outputs = {out["OutputKey"]: out["OutputValue"] for out in stack["Outputs"]}
        if "DestinationBusArns" in parameters:
            # MiniStack checks this call as if the bus were a rule.
            rules = "arn:aws:events:*:*:rule/default/*"
            quirk = {"Effect": "Allow", "Action": "events:DescribeEventBus", "Resource": rules}
            self.emulator.iam.put_role_policy(
                RoleName=self.resource("WorkerRole"),
                PolicyName="quirks",
                PolicyDocument=json.dumps({"Statement": [quirk]}),
            )

    def record_calls(self) -> None:
        """Keeps each caller's calls and deployed policy, for `test_iam.py`."""
        if not self.outputs:
            return
        client = self.emulator.iam
        for function, proxy in self.proxy.items():
            role = self.resource(f"{function.title()}Role")
            policy = client.get_role_policy(RoleName=role, PolicyName=function)["PolicyDocument"]
            iam.record(function, [policy], proxy.take_requests(), outputs=self.outputs)
        arn = self.outputs["OperatorPolicy"]
        latest = client.get_policy(PolicyArn=arn)["Policy"]["DefaultVersionId"]
        version = client.get_policy_version(PolicyArn=arn, VersionId=latest)["PolicyVersion"]
        requests = self.operator_proxy.take_requests()
        iam.record("operator", [version["Document"]], requests, outputs=self.outputs)

    def delete(self) -> None:
        # A function that is still running loses its role, which is no fault of the template's.
        if self._final_denials is None:
            self.record_calls()
        self._final_denials = self.denials()
        self.emulator.cloudformation.delete_stack(StackName=self.name)
        deleted = self.emulator.cloudformation.get_waiter("stack_delete_complete")
        deleted.wait(StackName=self.name, WaiterConfig={"Delay": 1, "MaxAttempts": 180})

    def set_keys(
        self,
        sources: Mapping[str, object] = SOURCE_KEYS,
        destinations: Mapping[str, object] | None = None,
    ) -> None:
        """Types the secrets' values, as a person would in the AWS console."""
        keys = {"Source": sources, "Destination": destinations or {"app": DESTINATION_KEY}}
        for kind, value in keys.items():
            secret = self.outputs[f"{kind}Secret"]
            self.emulator.secrets.put_secret_value(SecretId=secret, SecretString=json.dumps(value))

    def resource(self, logical_id: str) -> str:
        """A resource's physical id."""
        detail = self.emulator.cloudformation.describe_stack_resource(
            StackName=self.name, LogicalResourceId=logical_id
        )
        return detail["StackResourceDetail"]["PhysicalResourceId"]

    def url(self, source: str) -> str:
        return self.emulator.source_url(self.outputs["Endpoint"], source)

    @cached_property
    def pokea(self) -> Pokea:
        """The command, for someone who has the operator's policy and no project folder."""
        user = f"{self.name}-operator"
        env = self.emulator.env_of_user(user, self.outputs["OperatorPolicy"])
        env["AWS_ENDPOINT_URL"] = self.operator_proxy.url
        # MiniStack checks these two under another action, and another ARN, than AWS does.
        rule = f"arn:aws:events:*:*:rule/default/{self.outputs['SweepRule']}"
        quirks = [
            {"Effect": "Allow", "Action": "lambda:ListLayers", "Resource": "*"},
            {"Effect": "Allow", "Action": "events:DescribeRule", "Resource": rule},
        ]
        self.emulator.iam.put_user_policy(
            UserName=user, PolicyName="quirks", PolicyDocument=json.dumps({"Statement": quirks})
        )
        elsewhere = self.folder / "elsewhere"
        elsewhere.mkdir()
        return Pokea(self.binaries / "pokea", elsewhere, env).on("--stack", self.name)

    def invoke(self, function: str, event: object) -> Any:
        """What a function returns. Raises an error if the function fails."""
        name = self.outputs[f"{function.title()}Function"]
        reply = self.emulator.functions.invoke(FunctionName=name, Payload=json.dumps(event))
        payload = json.load(reply["Payload"])
        if "FunctionError" in reply:
            raise AssertionError(f"{function} failed: {payload}")
        return payload

    def sweep_until(self, probe: Callable[[], T | None], what: str) -> T:
        """Runs the sweeper, without waiting for its schedule, until `probe` gives something."""

        def sweep() -> T | None:
            self.invoke("sweep", {})
            return probe()

        return eventually(sweep, what, seconds=400)

    def log(self, *functions: str) -> str:
        """All that these functions, or else all four, have printed."""
        paths = (self.folder / f"{function}.log" for function in functions or FUNCTIONS)
        return "".join(path.read_text() for path in paths if path.exists())

    def metrics(self) -> list[tuple[str, str, dict[str, str], float]]:
        """Each embedded metric so far: namespace, name, dimensions and value."""
        lines = []
        for line in self.log().splitlines():
            with suppress(json.JSONDecodeError):
                lines.append(json.loads(line))
        return [
            (group["Namespace"], metric["Name"], {n: line[n] for n in names}, line[metric["Name"]])
            for line in lines
            for group in line.get("_aws", {}).get("CloudWatchMetrics", [])
            for names in group["Dimensions"]
            for metric in group["Metrics"]
        ]

    def denials(self) -> list[str]:
        """Every refusal that a function has met from IAM while the stack existed."""
        if self._final_denials is not None:
            return self._final_denials
        return [call.denial for p in self.proxy.values() for call in p.calls if call.denial]
