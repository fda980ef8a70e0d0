"""The properties of the template that the emulator cannot show, and the values that must agree."""

import hashlib
import json
import re
import tomllib

import pytest

from harness import template
from harness.checkout import FUNCTIONS, ROOT

TEMPLATE = template.load()
RESOURCES = TEMPLATE["Resources"]
ALARMS = template.resources("AWS::CloudWatch::Alarm")


def properties(name):
    return RESOURCES[name]["Properties"]


def toml(name):
    return tomllib.loads((ROOT / name).read_text())


def listed(value):
    return value if isinstance(value, list) else [value]


def statements(document):
    """A policy's statements with every option on."""
    return [s["Fn::If"][1] if "Fn::If" in s else s for s in document["Statement"]]


def role(function):
    [policy] = properties(f"{function.title()}Role")["Policies"]
    return statements(policy["PolicyDocument"])


def actions(function):
    return {action for statement in role(function) for action in listed(statement["Action"])}


@pytest.mark.parametrize("name", ["Table", "Bucket", "SourceSecret", "DestinationSecret"])
def test_events_and_keys_outlive_a_deletion_or_a_replacement(name):
    assert RESOURCES[name]["DeletionPolicy"] == "RetainExceptOnCreate"
    assert RESOURCES[name]["UpdateReplacePolicy"] == "Retain"
    assert not {"TableName", "BucketName", "Name"} & set(properties(name))


@pytest.mark.parametrize("name", ["SourceSecret", "DestinationSecret"])
def test_no_update_can_write_over_a_key(name):
    assert not {"SecretString", "GenerateSecretString"} & set(properties(name))


def test_the_bucket_neither_expires_a_body_nor_keeps_an_erased_one():
    bucket = properties("Bucket")
    assert [rule["Prefix"] for rule in bucket["LifecycleConfiguration"]["Rules"]] == [".probe/"]
    assert "VersioningConfiguration" not in bucket


def test_a_customer_key_encrypts_every_resource_that_holds_events_or_keys():
    kinds = ("DynamoDB::Table", "S3::Bucket", "SecretsManager::Secret", "SQS::Queue")
    stores = {name for kind in kinds for name in template.resources(f"AWS::{kind}")}
    encrypted = {name for name in stores if "KmsKeyArn" in json.dumps(properties(name))}
    assert stores - encrypted == {"EnvironmentLock"}


def test_no_bucket_can_be_made_public():
    for bucket in template.resources("AWS::S3::Bucket").values():
        assert list(bucket["PublicAccessBlockConfiguration"].values()) == [True] * 4


def test_every_front_end_is_throttled_with_a_status_that_senders_retry():
    [rest] = properties("RestApiliveStage")["MethodSettings"]
    for settings in (properties("HttpStage")["DefaultRouteSettings"], rest):
        assert {"ThrottlingRateLimit", "ThrottlingBurstLimit"} <= set(settings)
    # A web ACL answers 403 by default, which some senders take as final.
    for rule in properties("WebAcl")["Rules"]:
        assert rule["Action"]["Block"]["CustomResponse"]["ResponseCode"] == 429


def test_the_receive_function_is_updated_after_those_that_read_what_it_stores():
    assert set(RESOURCES["ReceiveFunction"]["DependsOn"]) == {"WorkerFunction", "SweepFunction"}


def test_a_failed_message_comes_back_alone_and_not_before_the_worker_has_ended():
    worker, queue = properties("WorkerFunction"), properties("Queue")
    mapping = properties("WorkerFunctionQueue")
    assert mapping["FunctionResponseTypes"] == ["ReportBatchItemFailures"]
    assert "MaximumBatchingWindowInSeconds" not in mapping
    assert queue["VisibilityTimeout"] >= 6 * worker["Timeout"]
    assert queue["RedrivePolicy"]["maxReceiveCount"] >= 5
    dead_letters = properties("DeadLetterQueue")
    assert dead_letters["MessageRetentionPeriod"] > queue["MessageRetentionPeriod"]


def test_the_sweeper_ends_before_its_next_round():
    assert properties("SweepFunctionEveryMinute")["ScheduleExpression"] == "rate(1 minute)"
    assert properties("SweepFunction")["Timeout"] < 60


def test_only_this_stacks_gateway_may_invoke_and_only_the_receive_function():
    schedule, permission = template.resources("AWS::Lambda::Permission").values()
    assert schedule["SourceArn"] == {"Fn::GetAtt": "SweepFunctionEveryMinute.Arn"}
    assert permission["FunctionName"] == {"Ref": "ReceiveFunction"}
    assert permission["Principal"] == "apigateway.amazonaws.com"
    assert permission["SourceArn"]["Fn::Sub"][0].endswith(":${AWS::AccountId}:${Api}/*")
    assert not template.resources("AWS::Lambda::Url")


def test_a_change_to_the_rest_api_is_deployed():
    digest = hashlib.sha256(json.dumps(properties("RestApi"), sort_keys=True).encode()).hexdigest()
    assert properties("RestApiliveStage")["DeploymentId"] == {
        "Ref": f"RestApiDeployment{digest[:8]}"
    }


def test_the_functions_share_their_runtime_their_layer_and_the_stacks_variables():
    receive = properties("ReceiveFunction")
    for function in template.resources("AWS::Lambda::Function").values():
        for name in ("Runtime", "Handler", "Architectures", "Layers"):
            assert function[name] == receive[name]
        assert (
            function["Environment"]["Variables"].items()
            >= receive["Environment"]["Variables"].items()
        )


def test_the_default_workers_leave_half_of_a_new_accounts_concurrency_to_senders():
    assert TEMPLATE["Parameters"]["WorkerConcurrency"]["Default"] <= 10 / 2


def test_the_gateway_logs_no_path_query_header_or_body():
    line = properties("HttpStage")["AccessLogSettings"]["Format"]
    rest = properties("RestApiliveStage")["AccessLogSetting"]["Format"]
    # Both variables give the route as the template writes it, and not the request's path.
    assert line.replace("routeKey", "resourcePath") == rest
    assert set(re.findall(r"\$context\.([\w.]+)", line)) == {
        *("requestId", "requestTimeEpoch", "identity.sourceIp", "httpMethod"),
        *("status", "error.responseType", "responseLatency", "routeKey"),
    }
    assert json.loads(re.sub(r"\$context\.[\w.]+", "429", line))["status"] == 429
    assert properties("RestApiliveStage")["MethodSettings"][0]["DataTraceEnabled"] is False
    assert '"SampledRequestsEnabled": true' not in json.dumps(properties("WebAcl"))


@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_function_builds_its_own_binary_and_logs_its_metrics_to_a_group_that_expires(function):
    resource = RESOURCES[f"{function.title()}Function"]
    package = toml(f"{resource['Properties']['Code']}/Cargo.toml")["package"]["name"]
    assert resource["Metadata"]["BuildProperties"]["Binary"] == package == f"pokea-{function}"
    log = f"{function.title()}Log"
    logging = resource["Properties"]["LoggingConfig"]
    assert logging["LogGroup"] == {"Ref": log}
    # Lambda gives a line of metrics the level INFO, so a higher level would silence the alarms.
    assert logging.get("ApplicationLogLevel", "INFO") == "INFO"
    assert properties(log)["RetentionInDays"] == {"Ref": "LogRetentionDays"}
    assert {"logs:CreateLogStream", "logs:PutLogEvents"} <= actions(function)
    assert "ReservedConcurrentExecutions" not in resource["Properties"]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_role_names_its_actions_and_resources(function):
    assert "ManagedPolicyArns" not in properties(f"{function.title()}Role")
    assert {action for action in actions(function) if "*" in action} <= {"sqs:SendMessage*"}
    assert not actions(function) & {"dynamodb:Scan", "secretsmanager:PutSecretValue"}
    for statement in role(function):
        if statement["Resource"] == "*":
            assert all(action.startswith("ec2:") for action in statement["Action"])


def test_the_worker_may_poll_its_queue():
    polling = {"sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes"}
    assert polling <= actions("worker")


def test_each_secret_is_read_only_by_the_functions_that_need_it():
    def readers(secret):
        return {function for function in FUNCTIONS if secret in json.dumps(role(function))}

    assert readers("SourceSecret") == {"receive", "admin"}
    assert readers("DestinationSecret") == {"worker", "sweep"}


def test_an_operator_may_read_the_deployed_configuration_the_schedule_and_every_log():
    policy = statements(properties("OperatorPolicy")["PolicyDocument"])
    granted = {str(statement["Action"]): statement["Resource"] for statement in policy}
    layer = properties("ConfigLayer")["LayerName"]["Fn::Sub"]
    assert granted["lambda:GetLayerVersion"]["Fn::Sub"].endswith(f":layer:{layer}:*")
    rule = TEMPLATE["Outputs"]["SweepRule"]["Value"]["Ref"]
    assert granted["events:DescribeRule"] == {"Fn::GetAtt": f"{rule}.Arn"}
    logs = {log["Fn::GetAtt"] for log in granted["logs:FilterLogEvents"]}
    assert logs == {f"{name}.Arn" for name in template.resources("AWS::Logs::LogGroup")}


def test_every_alarm_tells_the_topic_and_links_to_its_own_runbook_entry():
    headings = re.findall(r"^### (.+)$", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE)
    links = []
    for alarm in ALARMS.values():
        assert alarm["AlarmActions"] == [{"Ref": "AlarmTopic"}]
        links.append(alarm["AlarmDescription"]["Fn::Sub"].split("${RunbookUrl}#")[1])
        assert alarm["AlarmName"]["Fn::Sub"] == "${AWS::StackName}-" + links[-1]
    assert sorted(links) == sorted(heading.lower().replace(" ", "-") for heading in headings)


def test_the_gateways_alarms_watch_what_its_log_filters_count():
    filters = template.resources("AWS::Logs::MetricFilter").values()
    counted = [metric for f in filters for metric in f["MetricTransformations"]]
    watched = [a for a in ALARMS.values() if a["Namespace"] == counted[0]["MetricNamespace"]]
    assert {a["MetricName"] for a in watched} == {metric["MetricName"] for metric in counted}
    assert not any("Dimensions" in metric for metric in watched + counted)


def test_no_alarm_counts_the_gateways_answers_to_probes():
    assert "/PROBE/" in properties("HttpProbeRoute")["RouteKey"]
    for log_filter in template.resources("AWS::Logs::MetricFilter").values():
        assert '&& $.route != "*/PROBE/*"' in log_filter["FilterPattern"]
    # The gateway's own metrics count every route.
    assert "AWS/ApiGateway" not in [alarm["Namespace"] for alarm in ALARMS.values()]


def test_the_alarm_that_silence_raises_gives_a_new_stack_time_to_start():
    [alarm] = (it for it in ALARMS.values() if it["TreatMissingData"] == "breaching")
    assert alarm == ALARMS["SweeperStoppedAlarm"]
    window = alarm["Period"] * alarm["EvaluationPeriods"]
    assert alarm["WarmUpConfiguration"]["WarmUpPeriodDurationInMinutes"] * 60 > window


def test_the_layer_is_made_of_the_checkouts_configuration_and_nothing_else():
    [entry] = (ROOT / properties("ConfigLayer")["Content"]).iterdir()
    assert entry.resolve() == ROOT / "pokea.toml"
    assert TEMPLATE["Parameters"]["ConfigPath"]["Default"] == f"/opt/{entry.name}"


def test_the_checkout_deploys_as_its_configuration_and_version_say():
    environment = TEMPLATE["Parameters"]["Environment"]["Default"]
    assert environment == toml("pokea.toml")["environment"]
    version = toml("Cargo.toml")["workspace"]["package"]["version"]
    assert TEMPLATE["Outputs"]["Version"]["Value"] == version
    assert toml("samconfig.toml")["default"]["build"]["parameters"]["cached"] is False


def test_every_parameter_and_output_is_documented():
    manual = (ROOT / "docs/deploying.md").read_text()
    names = [*TEMPLATE["Parameters"], *TEMPLATE["Outputs"]]
    assert [name for name in names if f"`{name}`" not in manual] == []
