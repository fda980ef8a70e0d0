"""The template's options, as far as the emulator can show them."""

import re

import pytest

from harness import template
from harness.senders import myaza
from harness.stack import DeployFailed, plain_config

CERTIFICATE = "arn:aws:acm:us-east-1:000000000000:certificate/00000000-0000-4000-8000-000000000000"
DOMAIN = "hooks.example.com"


def logical_ids(stack):
    resources = stack.emulator.cloudformation.describe_stack_resources(StackName=stack.name)
    return {resource["LogicalResourceId"] for resource in resources["StackResources"]}


def test_every_option_is_off_by_default(stack):
    resources = template.load()["Resources"].items()
    optional = {name for name, r in resources if r.get("Condition", "IsHttp") != "IsHttp"}
    assert {"RestApi", "WebAcl", "Domain", "KeyUse", "AlarmMail", "GatewayAccount"} <= optional
    assert not optional & logical_ids(stack)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"WafRequestsPerAddress": "100"}, "Set FrontDoor=rest"),
        ({"DomainName": DOMAIN}, "needs CertificateArn"),
        ({"DestinationQueueArns": "arn:aws:sqs:*:*:*"}, "without wildcards"),
        ({"WorkerSubnetIds": "subnet-0000000a"}, "needs WorkerSecurityGroupIds"),
        ({"WafRequestsPerAddress": "5"}, "10 or more"),
    ],
)
def test_options_that_do_not_fit_are_refused_with_the_fix(stack, app, parameters, message):
    with pytest.raises(DeployFailed, match=message):
        stack.deploy(plain_config(app.url), **parameters)


@pytest.fixture(scope="module")
def rest(new_stack, app):
    stack = new_stack("rest")
    # MiniStack cannot associate a web ACL, and does not know CloudFormation's escape for a slash.
    path = stack.folder / "template.yaml"
    text, removed = re.subn(r"  WebAclAssociation:\n(    .*\n)+", "", path.read_text())
    assert removed == 1
    path.write_text(text.replace("*~1*", "*/*"))
    options = {"FrontDoor": "rest", "SetGatewayLogRole": "true", "WafRequestsPerAddress": "1000"}
    stack.deploy(plain_config(app.url), **options)
    stack.set_keys()
    return stack


def test_a_rest_front_door_passes_any_bytes_under_any_type(rest, app):
    webhook = myaza(body=b'{"latin-1": "\xe9\x00\xff"}')
    assert webhook.send(rest.url("kyc")).status_code == 200
    assert app.wait_for(webhook.id).body == webhook.body


def test_no_other_door_leads_past_the_web_acl(rest):
    assert "WebAcl" in logical_ids(rest)
    assert "HttpApi" not in logical_ids(rest)
    stages = rest.emulator.apigateway.get_stages(restApiId=rest.resource("RestApi"))["item"]
    assert [stage["stageName"] for stage in stages] == ["live"]


@pytest.fixture(scope="module")
def key(emulator):
    return emulator.kms.create_key()["KeyMetadata"]["Arn"]


@pytest.fixture(scope="module")
def loaded(new_stack, app, key):
    """A running stack, updated to have every other option."""
    stack = new_stack("loaded")
    stack.deploy(plain_config(app.url))
    stack.set_keys()
    url = stack.url("kyc")
    zone = stack.emulator.route53.create_hosted_zone(Name="example.com", CallerReference="once")
    stack.deploy(
        plain_config(app.url),
        Architecture="arm64",
        AlarmEmail="on-call@example.com",
        KmsKeyArn=key,
        DomainName=DOMAIN,
        CertificateArn=CERTIFICATE,
        HostedZoneId=zone["HostedZone"]["Id"].split("/")[-1],
        WorkerSubnetIds="subnet-0000000a,subnet-0000000b",
        WorkerSecurityGroupIds="sg-0000000a",
    )
    return stack, url


def test_turning_options_on_keeps_the_old_url_and_the_keys(loaded, app):
    _, url = loaded
    webhook = myaza(data="large" * 50_000)
    assert webhook.send(url).status_code == 200
    assert app.wait_for(webhook.id).body == webhook.body


def test_a_custom_domain_becomes_the_endpoint_and_leads_to_the_api(loaded, emulator):
    stack, _ = loaded
    assert stack.outputs["Endpoint"] == f"https://{DOMAIN}"
    [mapping] = emulator.apigatewayv2.get_api_mappings(DomainName=DOMAIN)["Items"]
    assert (mapping["ApiId"], mapping["Stage"]) == (stack.resource("HttpApi"), "$default")
    assert "DomainRecord" in logical_ids(stack)
    admin = emulator.functions.get_function_configuration(
        FunctionName=stack.outputs["AdminFunction"]
    )
    assert admin["Environment"]["Variables"]["POKEA_ENDPOINT"] == stack.outputs["Endpoint"]


def test_a_customer_key_encrypts_the_table_the_secrets_and_the_queues(loaded, emulator, key):
    outputs = loaded[0].outputs
    table = emulator.dynamodb.describe_table(TableName=outputs["Table"])["Table"]
    assert table["SSEDescription"]["KMSMasterKeyArn"] == key
    for secret in ("SourceSecret", "DestinationSecret"):
        assert emulator.secrets.describe_secret(SecretId=outputs[secret])["KmsKeyId"] == key
    for queue in ("QueueUrl", "DeadLetterQueueUrl"):
        reply = emulator.sqs.get_queue_attributes(QueueUrl=outputs[queue], AttributeNames=["All"])
        assert reply["Attributes"]["KmsMasterKeyId"] == key
    users = emulator.iam.list_entities_for_policy(PolicyArn=loaded[0].resource("KeyUse"))
    assert len(users["PolicyRoles"]) == 4


def test_all_functions_take_the_architecture(loaded, emulator):
    for function in ("Receive", "Worker", "Sweep", "Admin"):
        name = loaded[0].outputs[f"{function}Function"]
        settings = emulator.functions.get_function_configuration(FunctionName=name)
        assert settings["Architectures"] == ["arm64"]


def test_a_worker_in_a_vpc_may_have_network_interfaces(loaded, stack, emulator):
    def policy(stack):
        role = stack.resource("WorkerRole")
        return str(emulator.iam.get_role_policy(RoleName=role, PolicyName="worker"))

    assert "ec2:CreateNetworkInterface" in policy(loaded[0])
    assert "ec2:" not in policy(stack)


def test_an_address_is_subscribed_to_the_alarms(loaded, emulator):
    reply = emulator.sns.list_subscriptions_by_topic(TopicArn=loaded[0].outputs["AlarmTopic"])
    assert [s["Endpoint"] for s in reply["Subscriptions"]] == ["on-call@example.com"]
