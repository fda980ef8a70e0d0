"""The policies, judged by a simulator, on the calls that the other tests really made."""

import json
from fnmatch import fnmatchcase

import pytest

from harness import template
from harness.checkout import FUNCTIONS, ROOT, TOOLS
from harness.iam import ACCOUNT, RECORDINGS, Request, simulate

pytestmark = pytest.mark.iam

ARN = f"arn:aws:{{}}:us-east-1:{ACCOUNT}:{{}}"


def recordings(caller):
    every = (json.loads(path.read_text()) for path in RECORDINGS.glob("*.json"))
    found = [recording for recording in every if recording["caller"] == caller]
    assert any(it["requests"] for it in found), f"no calls of {caller}; run `infra/test e2e` first"
    return found


def verdicts(cases):
    return list(zip((request for _, request in cases), simulate(cases), strict=True))


@pytest.mark.parametrize("caller", [*FUNCTIONS, "operator"])
def test_every_call_that_was_made_is_allowed(caller):
    cases = [(it["policies"], Request(*r)) for it in recordings(caller) for r in it["requests"]]
    assert [it for it in verdicts(cases) if it[1] != "Allowed"] == []


def forbidden(outputs):
    """Each request, and the only callers that may make it."""
    table = ARN.format("dynamodb", f"table/{outputs['Table']}")
    body = f"arn:aws:s3:::{outputs['Bucket']}/bodies/x"
    queue = ARN.format("sqs", outputs["QueueUrl"].split("/")[-1])
    sources, destinations = outputs["SourceSecret"], outputs["DestinationSecret"]
    admin, worker = (
        ARN.format("lambda", f"function:{outputs[f'{it}Function']}") for it in ("Admin", "Worker")
    )
    return [
        ("secretsmanager:GetSecretValue", sources, "receive admin operator"),
        ("secretsmanager:GetSecretValue", destinations, "worker sweep operator"),
        ("secretsmanager:PutSecretValue", sources, "operator"),
        ("secretsmanager:PutSecretValue", destinations, "operator"),
        ("secretsmanager:DeleteSecret", sources, ""),
        ("s3:GetObject", body, "worker sweep operator"),
        ("s3:GetObject", "arn:aws:s3:::another/x", ""),
        ("s3:PutLifecycleConfiguration", f"arn:aws:s3:::{outputs['Bucket']}", ""),
        ("dynamodb:DeleteItem", table, "worker sweep operator"),
        ("dynamodb:Query", f"{table}/index/log", "sweep operator"),
        ("dynamodb:Scan", table, ""),
        ("dynamodb:DeleteTable", table, ""),
        ("dynamodb:GetItem", ARN.format("dynamodb", "table/another"), ""),
        ("sqs:ReceiveMessage", queue, "worker"),
        ("sqs:PurgeQueue", queue, ""),
        ("sqs:SendMessage", ARN.format("sqs", "another"), ""),
        ("events:PutEvents", ARN.format("events", "event-bus/another"), ""),
        ("lambda:InvokeFunction", admin, "operator"),
        ("lambda:UpdateFunctionCode", worker, ""),
        ("iam:PassRole", f"arn:aws:iam::{ACCOUNT}:role/another", ""),
    ]


@pytest.mark.parametrize("caller", [*FUNCTIONS, "operator"])
def test_what_is_not_a_callers_business_is_denied(caller):
    cases = [
        (recording["policies"], Request(action, resource))
        for recording in recordings(caller)
        for action, resource, callers in forbidden(recording["outputs"])
        if caller not in callers.split()
    ]
    assert [it for it in verdicts(cases) if it[1] != "ImplicitlyDenied"] == []


def deployer_policies(prefix):
    def fill(name):
        text = (ROOT / f"infra/iam/{name}.json").read_text().replace("PREFIX", prefix)
        text = text.replace("REGION", "us-east-1").replace("ACCOUNT", ACCOUNT)
        assert len("".join(text.split())) <= 6144, "too long for a managed policy"
        return json.loads(text)

    return [fill("deployer"), fill("deployer-options")]


def test_the_deployer_may_make_every_call_of_pokea_deploy_and_sam():
    cases = [
        (deployer_policies(recording["stack"])[:1], Request(*request))
        for recording in recordings("deployer")
        for request in recording["requests"]
        if request[0] != "sts:GetCallerIdentity"  # It needs no permission.
    ]
    assert [it for it in verdicts(cases) if it[1] != "Allowed"] == []


def test_the_deployer_is_kept_to_the_stacks_own_resources():
    requests = [
        Request("cloudformation:DeleteStack", ARN.format("cloudformation", "stack/another/id")),
        Request("dynamodb:DeleteTable", ARN.format("dynamodb", "table/another")),
        Request("dynamodb:Scan", ARN.format("dynamodb", "table/pokea-Table-1")),
        Request("s3:GetObject", "arn:aws:s3:::pokea-bucket-1/bodies/x"),
        Request("iam:PassRole", f"arn:aws:iam::{ACCOUNT}:role/another"),
        Request("lambda:UpdateFunctionCode", ARN.format("lambda", "function:another")),
    ]
    policies = deployer_policies("pokea")
    assert set(simulate((policies, request) for request in requests)) == {"ImplicitlyDenied"}


# CloudFormation's handlers list these for properties that the template does not use.
UNUSED = """
amplify:* apprunner:* appsync:* bedrock-agentcore:* cognito-idp:* elasticfilesystem:* firehose:*
elasticloadbalancing:* kinesis:* payments:* s3files:* s3tables:* ec2:*VerifiedAccess*
apigateway:UpdateRestApiPolicy wafv2:*PermissionPolicy sns:PutDataProtectionPolicy
dynamodb:*Item dynamodb:Query dynamodb:Scan dynamodb:*Replica dynamodb:*ResourcePolicy
dynamodb:*Kinesis* dynamodb:ImportTable dynamodb:UpdateContributorInsights
iam:*GroupPolicy iam:*UserPolicy iam:*PermissionsBoundary iam:UpdateRole iam:UpdateRoleDescription
kms:ListAliases kms:RevokeGrant secretsmanager:GetRandomPassword secretsmanager:*Regions*
lambda:*CodeSigningConfig lambda:*Concurrency lambda:Put*Config lambda:PublishVersion
lambda:AssociateRuntimeAlias lambda:PassCapacityProvider
logs:*KmsKey logs:*DataProtectionPolicy logs:*IndexPolicy logs:Delete*Policy logs:CreateLogStream
logs:PutLogEvents logs:PutBearerTokenAuthentication logs:PutLogGroupDeletionProtection
s3:*Configuration s3:*Metadata* s3:*Abac s3:*Acl s3:*Cors s3:*Website s3:*Lifecycle s3:*Replication
s3:*Logging s3:*Notification s3:*OwnershipControls s3:DeleteBucketEncryption s3:DeleteObject
s3:GetObjectVersion s3:REST.*
""".split()  # noqa: SIM905


def test_the_deployer_has_each_action_that_cloudformation_publishes_for_the_templates_resources():
    [schemas] = (TOOLS / "sam").glob("lib/*/site-packages/cfnlint/data/schemas")
    files = json.loads((schemas / "providers/us-east-1.json").read_text())
    statements = [it for policy in deployer_policies("x") for it in policy["Statement"]]
    covered = [action for statement in statements for action in statement["Action"]] + UNUSED
    missing = set()
    for kind in {resource["Type"] for resource in template.load()["Resources"].values()}:
        handlers = json.loads((schemas / f"resources/{files[kind]}.json").read_text())["handlers"]
        for step in ("create", "read", "update", "delete"):
            for action in handlers.get(step, {}).get("permissions", []):
                if not any(fnmatchcase(action.lower(), pattern.lower()) for pattern in covered):
                    missing.add((kind, action))
    assert missing == set()
