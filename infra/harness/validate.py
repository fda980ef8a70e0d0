"""AWS's own validator, on the template with each front door and with every option on."""

import sys

from cloudformation_validate import CompositeEngine, ValidateConfig  # type: ignore[import-untyped]

from harness.checkout import ROOT

ARN = "arn:aws:{}:us-east-1:111122223333:{}"
KEY = ARN.format("kms", "key/00000000-0000-4000-8000-000000000000")
# The validator also judges properties that a condition leaves out, so every option needs a value.
OPTIONS = {
    "AlarmEmail": "on-call@example.com",
    "CertificateArn": ARN.format("acm", "certificate/00000000-0000-4000-8000-000000000000"),
    "DestinationBusArns": ARN.format("events", "event-bus/orders"),
    "DestinationFunctionArns": ARN.format("lambda", "function:orders"),
    "DestinationKeyArns": KEY,
    "DestinationQueueArns": ARN.format("sqs", "orders"),
    "DomainName": "hooks.example.com",
    "HostedZoneId": "Z0000000000000000000A",
    "KmsKeyArn": KEY,
    "WorkerSecurityGroupIds": "sg-0000000a",
    "WorkerSubnetIds": "subnet-0000000a",
}
REST = {"FrontDoor": "rest", "SetGatewayLogRole": "true", "WafRequestsPerAddress": "1000"}


def main() -> int:
    engine, errors = CompositeEngine(), []
    for parameters in (OPTIONS, OPTIONS | REST):
        config = ValidateConfig(parameter_overrides=parameters)
        report = engine.validate_template(ROOT / "template.yaml", config)
        errors += [it for it in report.diagnostics if it.severity.name in ("FATAL", "ERROR")]
    for error in errors:
        print(f"template.yaml:{error.start_line}: {error.rule_id}: {error.message}")
    return 1 if errors else 0


if __name__ == "__main__":
    sys.exit(main())
