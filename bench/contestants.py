"""Builds the functions and their peers, and says how each is started."""

import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from .aws import Aws, Certificates
from .function import Function

CHECKOUT = Path(__file__).parent.parent
PEERS = CHECKOUT / "bench" / "peers"
POKEA, STOCK, NODE, PYTHON = "Pokea", "Stock Rust", "Node", "Python"

CONFIG = """
environment = "production"
sources.kyc.scheme = "myaza"
destinations.app.url = "{destination}"
routes = [{{ source = "kyc", to = "app" }}]
"""


def build_pokea(target: Path) -> None:
    packages = [f"--package=pokea-{name}" for name in ("receive", "worker", "sweep")]
    _run(CHECKOUT, "cargo", "build", "--release", "--locked", "--target-dir", target, *packages)


def build_peers(target: Path) -> None:
    _run(PEERS / "rust", "cargo", "build", "--release", "--locked", "--target-dir", target / "peer")

    node = shutil.copytree(PEERS / "node", target / "node", dirs_exist_ok=True)
    _run(node, "npm", "ci", "--silent")
    _run(node, "npm", "run", "--silent", "build")

    python = shutil.copytree(PEERS / "python", target / "python", dirs_exist_ok=True)
    _run(python, sys.executable, "-m", "venv", "venv")
    _run(python, "venv/bin/pip", "install", "--quiet", "--requirement", "requirements.txt")


def _run(folder: Path, *command: str | Path) -> None:
    subprocess.run(command, cwd=folder, check=True, stdout=sys.stderr)


@dataclass
class Bench:
    """The built functions, and the AWS that they all call."""

    target: Path
    scratch: Path

    def __post_init__(self) -> None:
        self.certificates = Certificates(self.scratch)
        self.aws = Aws(self.certificates)
        (self.scratch / "pokea.toml").write_text(CONFIG.format(destination=self.aws.destination))

    def pokea(self, function: str, **overrides: str) -> Function:
        variables = {
            "AWS_CA_BUNDLE": str(self.certificates.root),
            "SSL_CERT_FILE": str(self.certificates.bundle),
            "POKEA_CONFIG": str(self.scratch / "pokea.toml"),
            "POKEA_STACK": "pokea-production",
            "POKEA_TABLE": "bench",
            "POKEA_BUCKET": "bench",
            "POKEA_QUEUE_URL": self.aws.queue_url,
            "POKEA_SOURCE_SECRET": "sources",
            "POKEA_DESTINATION_SECRET": "destinations",
        }
        binary = self.target / "release" / f"pokea-{function}"
        return Function([str(binary)], self.aws.environment | variables | overrides)

    def receiver(self, name: str) -> Function:
        """Each trusts the roots that it would on Lambda, and the canned AWS's."""
        if name == POKEA:
            return self.pokea("receive")
        root, bundle = str(self.certificates.root), str(self.certificates.bundle)
        command, variables = {
            STOCK: ([f"{self.target}/peer/release/stock-receiver"], {"SSL_CERT_FILE": bundle}),
            NODE: (
                [shutil.which("node") or "node", f"{self.target}/node/receiver.cjs"],
                {"NODE_EXTRA_CA_CERTS": root},
            ),
            PYTHON: (
                [f"{self.target}/python/venv/bin/python", "-m", "awslambdaric", "receiver.handler"],
                {"AWS_CA_BUNDLE": bundle, "PYTHONPATH": f"{self.target}/python"},
            ),
        }[name]
        variables |= {"TABLE": "bench", "QUEUE_URL": self.aws.queue_url, "SECRET": "sources"}
        return Function(command, self.aws.environment | variables | {"HOME": str(self.scratch)})
