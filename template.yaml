AWSTemplateFormatVersion: "2010-09-09"
# The transform is only for resources that you add. Pokea's resources need none, so `pokea package` leaves it out.
Transform: AWS::Serverless-2016-10-31
Description: Pokea, a webhook inbox

Metadata:
  # W1030 tries each option's empty default, which the option's condition rules out. W3002 warns
  # of local folders, which SAM and `pokea package` replace.
  cfn-lint: { config: { ignore_checks: [W1030, W3002] } }

Parameters:
  Environment:
    Description: The `environment` in pokea.toml. It cannot change once the stack exists.
    Type: String
    Default: production
    AllowedPattern: "[a-z0-9_-]{1,64}"
    ConstraintDescription: must be 1 to 64 of a-z, 0-9, - and _
  Architecture:
    Description: What the function packages were built for.
    Type: String
    Default: x86_64
    AllowedValues: [x86_64, arm64]
  ConfigPath:
    Description: Where the functions find pokea.toml. Only an emulator that mounts no layers needs another.
    Type: String
    Default: /opt/pokea.toml

  DestinationQueueArns:
    Description: The SQS queues that pokea.toml names.
    Type: CommaDelimitedList
    Default: ""
    AllowedPattern: "(arn:[a-z-]+:sqs:[^*?]+)?"
    ConstraintDescription: must be ARNs of queues, without wildcards
  DestinationBusArns:
    Description: The EventBridge buses that pokea.toml names.
    Type: CommaDelimitedList
    Default: ""
    AllowedPattern: "(arn:[a-z-]+:events:[^*?]+)?"
    ConstraintDescription: must be ARNs of event buses, without wildcards
  DestinationFunctionArns:
    Description: The Lambda functions that pokea.toml names.
    Type: CommaDelimitedList
    Default: ""
    AllowedPattern: "(arn:[a-z-]+:lambda:[^*?]+)?"
    ConstraintDescription: must be ARNs of functions, without wildcards
  DestinationKeyArns:
    Description: The customer KMS keys that encrypt the destinations' queues and buses.
    Type: CommaDelimitedList
    Default: ""
    AllowedPattern: "(arn:[a-z-]+:kms:[^*?]+)?"
    ConstraintDescription: must be ARNs of keys, without wildcards

  RateLimit:
    Description: Requests a second that the gateway lets through. The rest get 429.
    Type: Number
    Default: 500
    MinValue: 1
  BurstLimit:
    Description: Requests that the gateway lets through at once.
    Type: Number
    Default: 1000
    MinValue: 1
  WorkerConcurrency:
    Description: The most workers that run at once. Keep it to half the account's Lambda concurrency, which is 10 in a new account.
    Type: Number
    Default: 5
    AllowedValues: [2, 5, 20, 50, 200, 500, 1000]
  LogRetentionDays:
    Description: How long logs are kept.
    Type: Number
    Default: 30
    AllowedValues: [1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 3653]

  AlarmEmail:
    Description: An address to subscribe to the alarms. It gets a mail to confirm.
    Type: String
    Default: ""
    AllowedPattern: '([^@\s]+@[^@\s]+)?'
    ConstraintDescription: must be one e-mail address, or empty
  RefusalThreshold:
    Description: Refused requests in 15 minutes that raise an alarm.
    Type: Number
    Default: 5
    MinValue: 1
  RunbookUrl:
    Description: Where your team reads Pokea's runbook. Each alarm links into it.
    Type: String
    Default: docs/runbook.md

  FrontDoor:
    Description: "`rest` passes any bytes and can have a web ACL. A change gives a new URL, unless DomainName is set."
    Type: String
    Default: http
    AllowedValues: [http, rest]
  SetGatewayLogRole:
    Description: Set the Region's one API Gateway logging role, which a REST API needs. Leave off if it is set.
    Type: String
    Default: "false"
    AllowedValues: ["false", "true"]
  WafRequestsPerAddress:
    Description: Adds a web ACL that answers 429 above this many requests in five minutes from one address (10 or more).
    Type: Number
    Default: 0
    MinValue: 0
  WebAclArn:
    Description: A web ACL of your own, instead of the one that WafRequestsPerAddress adds.
    Type: String
    Default: ""
  DomainName:
    Description: A custom domain, such as hooks.example.com.
    Type: String
    Default: ""
  CertificateArn:
    Description: An ACM certificate for DomainName, in this Region.
    Type: String
    Default: ""
  HostedZoneId:
    Description: A Route 53 zone to put DomainName in. Without a zone, point DomainName at the DomainTarget output.
    Type: String
    Default: ""
  KmsKeyArn:
    Description: A customer KMS key for the table, bucket, queues and secrets.
    Type: String
    Default: ""
    AllowedPattern: "(arn:[a-z-]+:kms:[^*?]+:key/[^*?]+)?"
    ConstraintDescription: must be the ARN of a key, not of an alias
  WorkerSubnetIds:
    Description: Private subnets for the worker. They need a way to AWS, by NAT or VPC endpoints (a gateway endpoint for DynamoDB).
    Type: CommaDelimitedList
    Default: ""
  WorkerSecurityGroupIds:
    Description: The worker's security groups in those subnets.
    Type: CommaDelimitedList
    Default: ""

Rules:
  WafLimitIsAtLeastTen:
    Assertions:
      - Assert: !Not [{ "Fn::Contains": [["1", "2", "3", "4", "5", "6", "7", "8", "9"], !Ref WafRequestsPerAddress] }]
        AssertDescription: WafRequestsPerAddress must be 10 or more, or 0 for no web ACL.
  WebAclNeedsRest:
    RuleCondition: !Equals [!Ref FrontDoor, http]
    Assertions:
      - Assert: !And [!Equals [!Ref WafRequestsPerAddress, "0"], !Equals [!Ref WebAclArn, ""]]
        AssertDescription: A web ACL cannot guard an HTTP API. Set FrontDoor=rest.
  OneWebAcl:
    Assertions:
      - Assert: !Or [!Equals [!Ref WafRequestsPerAddress, "0"], !Equals [!Ref WebAclArn, ""]]
        AssertDescription: Set WafRequestsPerAddress or WebAclArn, not both.
  DomainNeedsCertificate:
    RuleCondition: !Not [!Equals [!Ref DomainName, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref CertificateArn, ""]]
        AssertDescription: DomainName needs CertificateArn.
  SubnetsNeedSecurityGroups:
    RuleCondition: !Not [{ "Fn::EachMemberEquals": [!Ref WorkerSubnetIds, ""] }]
    Assertions:
      - Assert: !Not [{ "Fn::EachMemberEquals": [!Ref WorkerSecurityGroupIds, ""] }]
        AssertDescription: WorkerSubnetIds needs WorkerSecurityGroupIds.

Mappings:
  # Turns WorkerConcurrency into a number. A parameter is text, and the MiniStack emulator stops polling if it gets text.
  Workers:
    AtMost: { "2": 2, "5": 5, "20": 20, "50": 50, "200": 200, "500": 500, "1000": 1000 }

Conditions:
  HasQueues: !Not [!Equals [!Select [0, !Ref DestinationQueueArns], ""]]
  HasBuses: !Not [!Equals [!Select [0, !Ref DestinationBusArns], ""]]
  HasFunctions: !Not [!Equals [!Select [0, !Ref DestinationFunctionArns], ""]]
  HasDestinationKeys: !Not [!Equals [!Select [0, !Ref DestinationKeyArns], ""]]
  HasEmail: !Not [!Equals [!Ref AlarmEmail, ""]]
  IsHttp: !Equals [!Ref FrontDoor, http]
  IsRest: !Equals [!Ref FrontDoor, rest]
  SetsLogRole: !And [!Condition IsRest, !Equals [!Ref SetGatewayLogRole, "true"]]
  MakesWebAcl: !Not [!Equals [!Ref WafRequestsPerAddress, "0"]]
  HasWebAcl: !And [!Condition IsRest, !Or [!Condition MakesWebAcl, !Not [!Equals [!Ref WebAclArn, ""]]]]
  HasDomain: !Not [!Equals [!Ref DomainName, ""]]
  HasZone: !And [!Condition HasDomain, !Not [!Equals [!Ref HostedZoneId, ""]]]
  HasKey: !Not [!Equals [!Ref KmsKeyArn, ""]]
  InVpc: !Not [!Equals [!Select [0, !Ref WorkerSubnetIds], ""]]

Resources:
  # ---- What is stored. Events and keys outlive the stack. ----

  # This empty table makes a change of Environment fail, because that change would reset deduplication.
  # The table's key is named after the environment, a new key name replaces a table, and CloudFormation
  # refuses to replace a table that has a fixed name. Table depends on this one, so the update fails
  # before any function changes.
  EnvironmentLock:
    Type: AWS::DynamoDB::Table
    Properties:
      TableName: !Sub ${AWS::StackName}-environment-cannot-change
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions: [{ AttributeName: !Ref Environment, AttributeType: S }]
      KeySchema: [{ AttributeName: !Ref Environment, KeyType: HASH }]

  Table:
    Type: AWS::DynamoDB::Table
    DependsOn: EnvironmentLock
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - { AttributeName: pk, AttributeType: S }
        - { AttributeName: sk, AttributeType: S }
        - { AttributeName: open_pk, AttributeType: S }
        - { AttributeName: open_sk, AttributeType: S }
        - { AttributeName: log_pk, AttributeType: S }
        - { AttributeName: log_sk, AttributeType: S }
      KeySchema:
        - { AttributeName: pk, KeyType: HASH }
        - { AttributeName: sk, KeyType: RANGE }
      GlobalSecondaryIndexes:
        - IndexName: open
          KeySchema:
            - { AttributeName: open_pk, KeyType: HASH }
            - { AttributeName: open_sk, KeyType: RANGE }
          Projection: { ProjectionType: INCLUDE, NonKeyAttributes: [tag] }
        - IndexName: log
          KeySchema:
            - { AttributeName: log_pk, KeyType: HASH }
            - { AttributeName: log_sk, KeyType: RANGE }
          Projection: { ProjectionType: INCLUDE, NonKeyAttributes: [tag] }
      TimeToLiveSpecification: { AttributeName: expires, Enabled: true }
      PointInTimeRecoverySpecification: { PointInTimeRecoveryEnabled: true }
      SSESpecification: !If
        - HasKey
        - { SSEEnabled: true, SSEType: KMS, KMSMasterKeyId: !Ref KmsKeyArn }
        - !Ref AWS::NoValue

  # Bodies have no lifecycle rule, which would expire unfinished work. Versioning is off, or erasure would leave a copy.
  Bucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      LifecycleConfiguration:
        Rules: [{ Id: interrupted-probes, Prefix: .probe/, Status: Enabled, ExpirationInDays: 1 }]
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - !If
            - HasKey
            - BucketKeyEnabled: true
              ServerSideEncryptionByDefault: { SSEAlgorithm: "aws:kms", KMSMasterKeyID: !Ref KmsKeyArn }
            - ServerSideEncryptionByDefault: { SSEAlgorithm: AES256 }

  BucketPolicy:
    Type: AWS::S3::BucketPolicy
    Properties:
      Bucket: !Ref Bucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt Bucket.Arn, !Sub "${Bucket.Arn}/*"]
            Condition:
              Bool: { aws:SecureTransport: "false" }
              NotIpAddress: { aws:SourceIp: 127.0.0.1/32 } # Exempts an emulator, which has no TLS.

  # Neither secret has a value here: an update would write it over the operator's keys.
  SourceSecret:
    Type: AWS::SecretsManager::Secret
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Description: !Sub 'The keys that senders sign with, for ${AWS::StackName}: {"source": "key"}'
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  DestinationSecret:
    Type: AWS::SecretsManager::Secret
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Description: !Sub 'The keys that deliveries are signed with, for ${AWS::StackName}: {"destination": "key"}'
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  # The queues need not outlive the stack, because the table also records all the work that their messages point to.
  Queue:
    Type: AWS::SQS::Queue
    Properties:
      VisibilityTimeout: 540
      MessageRetentionPeriod: 345600
      RedrivePolicy: { deadLetterTargetArn: !GetAtt DeadLetterQueue.Arn, maxReceiveCount: 5 }
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      SqsManagedSseEnabled: !If [HasKey, false, true]

  DeadLetterQueue:
    Type: AWS::SQS::Queue
    Properties:
      MessageRetentionPeriod: 1209600
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      SqsManagedSseEnabled: !If [HasKey, false, true]

  # The folder holds only pokea.toml, or a link to it. Content cannot name the file itself: after
  # `sam build`, `sam deploy` uploads it unzipped.
  ConfigLayer:
    Type: AWS::Lambda::LayerVersion
    Properties:
      LayerName: !Sub ${AWS::StackName}-config
      Description: pokea.toml
      Content: infra/layer

  # ---- The functions, each with its role and its log. ----
  # On AWS, `sqs:SendMessage*` is the one action sqs:SendMessage. The `*` is for MiniStack, which checks a batch as another action.

  ReceiveFunction:
    Type: AWS::Lambda::Function
    # The worker and the sweeper are updated first, so that they never read a source or a format that is too new for them.
    DependsOn: [WorkerFunction, SweepFunction]
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: pokea-receive }
    Properties:
      Description: Verifies, stores and answers webhooks
      Code: functions/receive
      MemorySize: 512
      Timeout: 10
      Role: !GetAtt ReceiveRole.Arn
      # Lambda's own lines for each invocation would be half of the log's cost. Failures are still logged.
      LoggingConfig: { LogGroup: !Ref ReceiveLog, LogFormat: JSON, ApplicationLogLevel: INFO, SystemLogLevel: WARN }
      Runtime: provided.al2023
      Handler: bootstrap
      Architectures: [!Ref Architecture]
      Layers: [!Ref ConfigLayer]
      Environment:
        Variables:
          POKEA_CONFIG: !Ref ConfigPath
          POKEA_ENVIRONMENT: !Ref Environment
          POKEA_STACK: !Ref AWS::StackName
          POKEA_TABLE: !Ref Table
          POKEA_QUEUE_URL: !Ref Queue
          POKEA_BUCKET: !Ref Bucket
          POKEA_SOURCE_SECRET: !GetAtt SourceSecret.Id

  ReceiveLog:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /pokea/${AWS::StackName}/receive
      RetentionInDays: !Ref LogRetentionDays

  ReceiveRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Action: "sts:AssumeRole", Principal: { Service: lambda.amazonaws.com } }]
      Policies:
        - PolicyName: receive
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt ReceiveLog.Arn
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:PutItem]
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: [s3:PutObject, s3:DeleteObject]
                Resource: !Sub ${Bucket.Arn}/*
              - Effect: Allow
                Action: [sqs:SendMessage*, sqs:GetQueueAttributes] # GetQueueAttributes opens the connection at a cold start.
                Resource: !GetAtt Queue.Arn
              - Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource: !GetAtt SourceSecret.Id

  WorkerFunction:
    Type: AWS::Lambda::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: pokea-worker }
    Properties:
      Description: Delivers events
      Code: functions/worker
      MemorySize: 512
      Timeout: 90 # An attempt takes at most 60 s.
      Role: !GetAtt WorkerRole.Arn
      LoggingConfig: { LogGroup: !Ref WorkerLog, LogFormat: JSON, ApplicationLogLevel: INFO, SystemLogLevel: WARN }
      Runtime: provided.al2023
      Handler: bootstrap
      Architectures: [!Ref Architecture]
      Layers: [!Ref ConfigLayer]
      Environment:
        Variables:
          POKEA_CONFIG: !Ref ConfigPath
          POKEA_ENVIRONMENT: !Ref Environment
          POKEA_STACK: !Ref AWS::StackName
          POKEA_TABLE: !Ref Table
          POKEA_QUEUE_URL: !Ref Queue
          POKEA_BUCKET: !Ref Bucket
          POKEA_SOURCE_SECRET: !GetAtt SourceSecret.Id
          POKEA_DESTINATION_SECRET: !GetAtt DestinationSecret.Id
          POKEA_WORKERS: !Ref WorkerConcurrency
      VpcConfig: !If
        - InVpc
        - { SubnetIds: !Ref WorkerSubnetIds, SecurityGroupIds: !Ref WorkerSecurityGroupIds }
        - !Ref AWS::NoValue

  WorkerFunctionQueue:
    Type: AWS::Lambda::EventSourceMapping
    Properties:
      FunctionName: !Ref WorkerFunction
      EventSourceArn: !GetAtt Queue.Arn
      BatchSize: 10
      FunctionResponseTypes: [ReportBatchItemFailures]
      ScalingConfig: { MaximumConcurrency: !FindInMap [Workers, AtMost, !Ref WorkerConcurrency] }

  WorkerLog:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /pokea/${AWS::StackName}/worker
      RetentionInDays: !Ref LogRetentionDays

  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Action: "sts:AssumeRole", Principal: { Service: lambda.amazonaws.com } }]
      Policies:
        - PolicyName: worker
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt WorkerLog.Arn
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:UpdateItem, dynamodb:DeleteItem, dynamodb:ConditionCheckItem]
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: dynamodb:Query
                Resource: !Sub ${Table.Arn}/index/open
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:DeleteObject]
                Resource: !Sub ${Bucket.Arn}/*
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !GetAtt Bucket.Arn # Without it, a missing object is 403 rather than 404.
              - Effect: Allow
                Action: [sqs:SendMessage*, sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
                Resource: !GetAtt Queue.Arn
              - Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource: !GetAtt DestinationSecret.Id
              - !If
                - HasQueues
                - { Effect: Allow, Action: [sqs:SendMessage], Resource: !Ref DestinationQueueArns }
                - !Ref AWS::NoValue
              - !If
                - HasBuses
                - { Effect: Allow, Action: [events:PutEvents, events:DescribeEventBus], Resource: !Ref DestinationBusArns }
                - !Ref AWS::NoValue
              - !If
                - HasFunctions
                - { Effect: Allow, Action: [lambda:InvokeFunction], Resource: !Ref DestinationFunctionArns }
                - !Ref AWS::NoValue
              - !If
                - HasDestinationKeys
                - { Effect: Allow, Action: [kms:Decrypt, kms:GenerateDataKey], Resource: !Ref DestinationKeyArns }
                - !Ref AWS::NoValue
              - !If
                - InVpc
                - Effect: Allow
                  Action:
                    - ec2:AssignPrivateIpAddresses
                    - ec2:CreateNetworkInterface
                    - ec2:DeleteNetworkInterface
                    - ec2:DescribeNetworkInterfaces
                    - ec2:DescribeSubnets
                    - ec2:UnassignPrivateIpAddresses
                  Resource: "*"
                  # Only Lambda itself may do this: calls from the function's code carry this condition key.
                  Condition: { "Null": { lambda:SourceFunctionArn: "true" } }
                - !Ref AWS::NoValue

  SweepFunction:
    Type: AWS::Lambda::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: pokea-sweep }
    Properties:
      Description: Queues overdue work, purges expired bodies and catches up on missing events
      Code: functions/sweep
      MemorySize: 256
      Timeout: 50
      Role: !GetAtt SweepRole.Arn
      LoggingConfig: { LogGroup: !Ref SweepLog }
      Runtime: provided.al2023
      Handler: bootstrap
      Architectures: [!Ref Architecture]
      Layers: [!Ref ConfigLayer]
      Environment:
        Variables:
          POKEA_CONFIG: !Ref ConfigPath
          POKEA_ENVIRONMENT: !Ref Environment
          POKEA_STACK: !Ref AWS::StackName
          POKEA_TABLE: !Ref Table
          POKEA_QUEUE_URL: !Ref Queue
          POKEA_BUCKET: !Ref Bucket
          POKEA_SOURCE_SECRET: !GetAtt SourceSecret.Id
          POKEA_DESTINATION_SECRET: !GetAtt DestinationSecret.Id
          POKEA_ALARM_TOPIC: !Ref AlarmTopic

  # A failed or late round is not retried, because the next round starts within a minute and does the same work.
  SweepFunctionEventInvokeConfig:
    Type: AWS::Lambda::EventInvokeConfig
    Properties:
      FunctionName: !Ref SweepFunction
      Qualifier: $LATEST
      MaximumRetryAttempts: 0
      MaximumEventAgeInSeconds: 60

  SweepFunctionEveryMinute:
    Type: AWS::Events::Rule
    Properties:
      ScheduleExpression: rate(1 minute)
      Targets: [{ Id: SweepFunctionEveryMinuteLambdaTarget, Arn: !GetAtt SweepFunction.Arn }]

  SweepFunctionEveryMinutePermission:
    Type: AWS::Lambda::Permission
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: !Ref SweepFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt SweepFunctionEveryMinute.Arn

  SweepLog:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /pokea/${AWS::StackName}/sweep
      RetentionInDays: !Ref LogRetentionDays

  SweepRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Action: "sts:AssumeRole", Principal: { Service: lambda.amazonaws.com } }]
      Policies:
        - PolicyName: sweep
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt SweepLog.Arn
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:DeleteItem, dynamodb:ConditionCheckItem]
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: dynamodb:BatchGetItem
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: dynamodb:Query
                Resource: !Sub ${Table.Arn}/index/*
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:DeleteObject]
                Resource: !Sub ${Bucket.Arn}/*
              - Effect: Allow
                Action: secretsmanager:GetSecretValue # For the keys of senders' APIs.
                Resource: !GetAtt DestinationSecret.Id
              - Effect: Allow
                Action: sns:Publish
                Resource: !Ref AlarmTopic
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !GetAtt Bucket.Arn
              - Effect: Allow
                Action: [sqs:SendMessage*, sqs:GetQueueAttributes]
                Resource: !GetAtt Queue.Arn

  AdminFunction:
    Type: AWS::Lambda::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: pokea-admin }
    Properties:
      Description: Issues callback secrets. It has no public route.
      Code: functions/admin
      MemorySize: 256
      Timeout: 15
      Role: !GetAtt AdminRole.Arn
      LoggingConfig: { LogGroup: !Ref AdminLog }
      Runtime: provided.al2023
      Handler: bootstrap
      Architectures: [!Ref Architecture]
      Layers: [!Ref ConfigLayer]
      Environment:
        Variables:
          POKEA_CONFIG: !Ref ConfigPath
          POKEA_ENVIRONMENT: !Ref Environment
          POKEA_STACK: !Ref AWS::StackName
          POKEA_TABLE: !Ref Table
          POKEA_QUEUE_URL: !Ref Queue
          POKEA_BUCKET: !Ref Bucket
          POKEA_SOURCE_SECRET: !GetAtt SourceSecret.Id
          POKEA_ENDPOINT: !If
            - HasDomain
            - !Sub https://${DomainName}
            - !If
              - IsRest
              - !Sub https://${RestApi}.execute-api.${AWS::Region}.${AWS::URLSuffix}/live
              - !GetAtt HttpApi.ApiEndpoint

  AdminLog:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /pokea/${AWS::StackName}/admin
      RetentionInDays: !Ref LogRetentionDays

  AdminRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Action: "sts:AssumeRole", Principal: { Service: lambda.amazonaws.com } }]
      Policies:
        - PolicyName: admin
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt AdminLog.Arn
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:ConditionCheckItem]
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource: !GetAtt SourceSecret.Id

  KeyUse:
    Type: AWS::IAM::ManagedPolicy
    Condition: HasKey
    Properties:
      Description: Lets Pokea's functions use the customer key, through the services that hold its data
      Roles: [!Ref ReceiveRole, !Ref WorkerRole, !Ref SweepRole, !Ref AdminRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [kms:Decrypt, kms:GenerateDataKey]
            Resource: !Ref KmsKeyArn
            Condition:
              StringLike:
                kms:ViaService: [dynamodb.*, s3.*, secretsmanager.*, sqs.*]

  # ---- The front door. Any method gets through, so that a wrong method is answered 405. ----

  HttpApi:
    Type: AWS::ApiGatewayV2::Api
    Condition: IsHttp
    Properties:
      Name: !Ref AWS::StackName
      ProtocolType: HTTP

  HttpIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Condition: IsHttp
    Properties:
      ApiId: !Ref HttpApi
      IntegrationType: AWS_PROXY
      IntegrationUri: !GetAtt ReceiveFunction.Arn
      PayloadFormatVersion: "2.0"

  HttpRoute:
    Type: AWS::ApiGatewayV2::Route
    Condition: IsHttp
    Properties:
      ApiId: !Ref HttpApi
      RouteKey: ANY /webhooks/{proxy+}
      Target: !Sub integrations/${HttpIntegration}

  # The probes have their own route, so that the alarms can leave them out of the gateway's log.
  HttpProbeRoute:
    Type: AWS::ApiGatewayV2::Route
    Condition: IsHttp
    Properties:
      ApiId: !Ref HttpApi
      RouteKey: POST /webhooks/PROBE/{run}
      Target: !Sub integrations/${HttpIntegration}

  HttpStage:
    Type: AWS::ApiGatewayV2::Stage
    Condition: IsHttp
    Properties:
      ApiId: !Ref HttpApi
      StageName: $default
      AutoDeploy: true
      DefaultRouteSettings: { ThrottlingRateLimit: !Ref RateLimit, ThrottlingBurstLimit: !Ref BurstLimit }
      AccessLogSettings:
        DestinationArn: !GetAtt GatewayLog.Arn
        # The log has no path, query or header, because a source's secret can be in any of them.
        Format: >-
          {"request":"$context.requestId","time":$context.requestTimeEpoch,"ip":"$context.identity.sourceIp","method":"$context.httpMethod","status":$context.status,"error":"$context.error.responseType","milliseconds":"$context.responseLatency","route":"$context.routeKey"}

  RestApi:
    Type: AWS::ApiGateway::RestApi
    Condition: IsRest
    Properties:
      Name: !Ref AWS::StackName
      EndpointConfiguration: { Types: [REGIONAL] }
      Parameters: { endpointConfigurationTypes: REGIONAL }
      BinaryMediaTypes: ["*~1*"]
      Body:
        openapi: 3.0.1
        info: { title: !Ref AWS::StackName, version: "1" }
        x-amazon-apigateway-binary-media-types: ["*/*"]
        x-amazon-apigateway-gateway-responses:
          MISSING_AUTHENTICATION_TOKEN: { statusCode: "404", responseParameters: {}, responseTemplates: {} }
        paths:
          /webhooks/{proxy+}:
            x-amazon-apigateway-any-method:
              parameters: [{ name: proxy, in: path, required: true, schema: { type: string } }]
              responses: {}
              x-amazon-apigateway-integration:
                type: aws_proxy
                httpMethod: POST
                uri: !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2015-03-31/functions/${ReceiveFunction.Arn}/invocations
            # POST repeats the method above, because MiniStack imports only named methods.
            post:
              parameters: [{ name: proxy, in: path, required: true, schema: { type: string } }]
              responses: {}
              x-amazon-apigateway-integration:
                type: aws_proxy
                httpMethod: POST
                uri: !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2015-03-31/functions/${ReceiveFunction.Arn}/invocations
          /webhooks/PROBE/{run}:
            post:
              parameters: [{ name: run, in: path, required: true, schema: { type: string } }]
              responses: {}
              x-amazon-apigateway-integration:
                type: aws_proxy
                httpMethod: POST
                uri: !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2015-03-31/functions/${ReceiveFunction.Arn}/invocations

  # A change to RestApi reaches the stage only if this resource gets a new name, so the name ends in a hash of RestApi.
  RestApiDeployment5a83cc24:
    Type: AWS::ApiGateway::Deployment
    Condition: IsRest
    Properties: { RestApiId: !Ref RestApi }

  RestApiliveStage:
    Type: AWS::ApiGateway::Stage
    Condition: IsRest
    Properties:
      RestApiId: !Ref RestApi
      DeploymentId: !Ref RestApiDeployment5a83cc24
      StageName: live
      MethodSettings:
        - ResourcePath: /*
          HttpMethod: "*"
          ThrottlingRateLimit: !Ref RateLimit
          ThrottlingBurstLimit: !Ref BurstLimit
          DataTraceEnabled: false
      AccessLogSetting:
        DestinationArn: !GetAtt GatewayLog.Arn
        Format: >-
          {"request":"$context.requestId","time":$context.requestTimeEpoch,"ip":"$context.identity.sourceIp","method":"$context.httpMethod","status":$context.status,"error":"$context.error.responseType","milliseconds":"$context.responseLatency","route":"$context.resourcePath"}
      # The reference makes the stage wait for the logging role, which DependsOn cannot do by condition.
      Variables:
        logRole: !If [SetsLogRole, !Ref GatewayAccount, existing]

  GatewayPermission:
    Type: AWS::Lambda::Permission
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: !Ref ReceiveFunction
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub
        - arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/*
        - Api: !If [IsRest, !Ref RestApi, !Ref HttpApi]

  # A log group outside /aws/vendedlogs/ would need room in a resource policy that the whole Region shares.
  GatewayLog:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/vendedlogs/pokea/${AWS::StackName}/gateway
      RetentionInDays: !Ref LogRetentionDays

  # The setting and its role outlive the stack, because every REST API in the Region then logs through this role.
  GatewayAccount:
    Type: AWS::ApiGateway::Account
    Condition: SetsLogRole
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      CloudWatchRoleArn: !GetAtt GatewayLogRole.Arn

  GatewayLogRole:
    Type: AWS::IAM::Role
    Condition: SetsLogRole
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Action: "sts:AssumeRole", Principal: { Service: apigateway.amazonaws.com } }]
      ManagedPolicyArns:
        - !Sub arn:${AWS::Partition}:iam::aws:policy/service-role/AmazonAPIGatewayPushToCloudWatchLogs

  # The web ACL has no managed rules, because they refuse genuine bodies with 403, which some senders take as final.
  WebAcl:
    Type: AWS::WAFv2::WebACL
    Condition: MakesWebAcl
    Properties:
      Scope: REGIONAL
      DefaultAction: { Allow: {} }
      # Sampled requests would show signatures.
      VisibilityConfig: { MetricName: !Ref AWS::StackName, CloudWatchMetricsEnabled: true, SampledRequestsEnabled: false }
      Rules:
        - Name: rate
          Priority: 0
          Statement:
            RateBasedStatement: { AggregateKeyType: IP, Limit: !Ref WafRequestsPerAddress }
          Action:
            Block: { CustomResponse: { ResponseCode: 429 } }
          VisibilityConfig: { MetricName: rate, CloudWatchMetricsEnabled: true, SampledRequestsEnabled: false }

  WebAclAssociation:
    Type: AWS::WAFv2::WebACLAssociation
    Condition: HasWebAcl
    Properties:
      WebACLArn: !If [MakesWebAcl, !GetAtt WebAcl.Arn, !Ref WebAclArn]
      ResourceArn: !Sub
        - arn:${AWS::Partition}:apigateway:${AWS::Region}::/restapis/${RestApi}/stages/${Stage}
        - Stage: !Ref RestApiliveStage

  Domain:
    Type: AWS::ApiGatewayV2::DomainName
    Condition: HasDomain
    Properties:
      DomainName: !Ref DomainName
      DomainNameConfigurations:
        - { CertificateArn: !Ref CertificateArn, EndpointType: REGIONAL, SecurityPolicy: TLS_1_2 }

  DomainMapping:
    Type: AWS::ApiGatewayV2::ApiMapping
    Condition: HasDomain
    Properties:
      DomainName: !Ref Domain
      ApiId: !If [IsRest, !Ref RestApi, !Ref HttpApi]
      Stage: !If [IsRest, !Ref RestApiliveStage, !Ref HttpStage]

  DomainRecord:
    Type: AWS::Route53::RecordSet
    Condition: HasZone
    Properties:
      HostedZoneId: !Ref HostedZoneId
      Name: !Ref DomainName
      Type: A
      AliasTarget:
        DNSName: !GetAtt Domain.RegionalDomainName
        HostedZoneId: !GetAtt Domain.RegionalHostedZoneId

  # ---- Operating it. ----

  OperatorPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Everything that `pokea --stack` does. It reads and changes events and keys.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: cloudformation:DescribeStacks
            Resource: !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/${AWS::StackName}/*
          - Effect: Allow
            Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:DeleteItem, dynamodb:ConditionCheckItem]
            Resource: !GetAtt Table.Arn
          - Effect: Allow
            Action: [dynamodb:BatchGetItem, dynamodb:DescribeTimeToLive, dynamodb:DescribeContinuousBackups]
            Resource: !GetAtt Table.Arn
          - Effect: Allow
            Action: dynamodb:Query
            Resource: [!GetAtt Table.Arn, !Sub "${Table.Arn}/index/*"]
          - Effect: Allow
            Action: [s3:GetObject, s3:PutObject, s3:DeleteObject]
            Resource: !Sub ${Bucket.Arn}/*
          - Effect: Allow
            Action: s3:ListBucket
            Resource: !GetAtt Bucket.Arn
          - Effect: Allow
            Action: [sqs:SendMessage*, sqs:GetQueueAttributes]
            Resource: !GetAtt Queue.Arn
          - Effect: Allow
            Action: [sqs:GetQueueAttributes, sqs:PurgeQueue]
            Resource: !GetAtt DeadLetterQueue.Arn
          - Effect: Allow
            Action: [secretsmanager:GetSecretValue, secretsmanager:PutSecretValue]
            Resource: [!GetAtt SourceSecret.Id, !GetAtt DestinationSecret.Id]
          - Effect: Allow
            Action: lambda:InvokeFunction
            Resource: !GetAtt AdminFunction.Arn
          - Effect: Allow
            Action: lambda:GetLayerVersion # During an update, the outputs still name the old version.
            Resource: !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:layer:${AWS::StackName}-config:*
          - Effect: Allow
            Action: [lambda:GetAccountSettings, lambda:ListEventSourceMappings]
            Resource: "*" # These actions cannot be limited to a resource.
          - Effect: Allow
            Action: events:DescribeRule
            Resource: !GetAtt SweepFunctionEveryMinute.Arn
          - Effect: Allow
            Action: sns:ListSubscriptionsByTopic
            Resource: !Ref AlarmTopic
          - Effect: Allow
            Action: logs:FilterLogEvents
            Resource:
              - !GetAtt GatewayLog.Arn
              - !GetAtt ReceiveLog.Arn
              - !GetAtt WorkerLog.Arn
              - !GetAtt SweepLog.Arn
              - !GetAtt AdminLog.Arn
          - !If
            - HasKey
            - Effect: Allow
              Action: [kms:Decrypt, kms:GenerateDataKey]
              Resource: !Ref KmsKeyArn
              Condition:
                StringLike:
                  kms:ViaService: [dynamodb.*, s3.*, secretsmanager.*, sqs.*]
            - !Ref AWS::NoValue

  AlarmTopic:
    Type: AWS::SNS::Topic

  AlarmMail:
    Type: AWS::SNS::Subscription
    Condition: HasEmail
    Properties: { TopicArn: !Ref AlarmTopic, Protocol: email, Endpoint: !Ref AlarmEmail }

  # The gateway's own metrics cannot pick out one status or leave out the probes, so its log is counted.
  GatewayFailedMetric:
    Type: AWS::Logs::MetricFilter
    Properties:
      LogGroupName: !Ref GatewayLog
      FilterPattern: '{ $.status >= 500 && $.route != "*/PROBE/*" }'
      MetricTransformations:
        - MetricNamespace: !Sub Pokea/${AWS::StackName}
          MetricName: GatewayFailed
          MetricValue: "1"

  GatewayThrottledMetric:
    Type: AWS::Logs::MetricFilter
    Properties:
      LogGroupName: !Ref GatewayLog
      FilterPattern: '{ $.status = 429 && $.route != "*/PROBE/*" }'
      MetricTransformations:
        - MetricNamespace: !Sub Pokea/${AWS::StackName}
          MetricName: GatewayThrottled
          MetricValue: "1"

  GatewayRefusedMetric:
    Type: AWS::Logs::MetricFilter
    Properties:
      LogGroupName: !Ref GatewayLog
      FilterPattern: '{ ($.status = 403 || $.status = 413 || $.status = 415) && $.route != "*/PROBE/*" }'
      MetricTransformations:
        - MetricNamespace: !Sub Pokea/${AWS::StackName}
          MetricName: GatewayRefused
          MetricValue: "1"

  DeadDeliveriesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-dead-deliveries
      AlarmDescription: !Sub Deliveries have used up their retries and wait for a replay. See ${RunbookUrl}#dead-deliveries
      Namespace: Pokea
      MetricName: DeadDeliveries
      Dimensions: [{ Name: Stack, Value: !Ref AWS::StackName }]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: ignore
      AlarmActions: [!Ref AlarmTopic]

  FailingDestinationAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-failing-destination
      AlarmDescription: !Sub A destination has been failing for 15 minutes. See ${RunbookUrl}#failing-destination
      Namespace: Pokea
      MetricName: FailingDestinations
      Dimensions: [{ Name: Stack, Value: !Ref AWS::StackName }]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 3
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: ignore
      AlarmActions: [!Ref AlarmTopic]

  OverdueWorkAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-overdue-work
      AlarmDescription: !Sub The oldest pending work is over 15 minutes late. See ${RunbookUrl}#overdue-work
      Namespace: Pokea
      MetricName: OverdueSeconds
      Dimensions: [{ Name: Stack, Value: !Ref AWS::StackName }]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 900
      TreatMissingData: ignore
      AlarmActions: [!Ref AlarmTopic]

  HeldEventsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-held-events
      AlarmDescription: !Sub Events are held until a person looks at them. See ${RunbookUrl}#held-events
      Namespace: Pokea
      MetricName: HeldEvents
      Dimensions: [{ Name: Stack, Value: !Ref AWS::StackName }]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: ignore
      AlarmActions: [!Ref AlarmTopic]

  VariantsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-variants
      AlarmDescription: !Sub A known id came with other content, which is held. See ${RunbookUrl}#variants
      Namespace: Pokea
      MetricName: Variant
      Dimensions: [{ Name: Stack, Value: !Ref AWS::StackName }]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  RepeatedContentAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-repeated-content
      AlarmDescription: !Sub Known content came under a new, unsigned id, and is held. See ${RunbookUrl}#repeated-content
      Namespace: Pokea
      MetricName: Held
      Dimensions: [{ Name: Stack, Value: !Ref AWS::StackName }]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  UnorderedEventsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-unordered-events
      AlarmDescription: !Sub Events lack the fields that order them, and were delivered as they came. See ${RunbookUrl}#unordered-events
      Namespace: Pokea
      MetricName: Unordered
      Dimensions: [{ Name: Stack, Value: !Ref AWS::StackName }]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  UnreadableRecordsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-unreadable-records
      AlarmDescription: !Sub Records are damaged or of a newer version, and wait. See ${RunbookUrl}#unreadable-records
      Namespace: Pokea
      MetricName: Unreadable
      Dimensions: [{ Name: Stack, Value: !Ref AWS::StackName }]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  RefusedSignaturesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-refused-signatures
      AlarmDescription: !Sub Requests are refused for their signature. A wrong key loses events. See ${RunbookUrl}#refused-signatures
      Namespace: Pokea
      MetricName: Refused
      Dimensions: [{ Name: Stack, Value: !Ref AWS::StackName }, { Name: Reason, Value: signature }]
      Statistic: Sum
      Period: 900
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: !Ref RefusalThreshold
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  RefusedRequestsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-refused-requests
      AlarmDescription: !Sub Requests are answered 4xx, which some senders take as final. See ${RunbookUrl}#refused-requests
      Namespace: Pokea
      MetricName: Refused
      Dimensions: [{ Name: Stack, Value: !Ref AWS::StackName }]
      Statistic: Sum
      Period: 900
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: !Ref RefusalThreshold
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  # An alarm cannot know the sources' names, so the sweeper also sends the silent source's name to the topic.
  SilentSourceAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-silent-source
      AlarmDescription: !Sub A source has had no event for longer than its expect_every. See ${RunbookUrl}#silent-source
      Namespace: Pokea
      MetricName: Silent
      Dimensions: [{ Name: Stack, Value: !Ref AWS::StackName }]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  CaughtUpAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-caught-up
      AlarmDescription: !Sub Webhooks did not arrive, and their events were fetched from the sender. See ${RunbookUrl}#caught-up
      Namespace: Pokea
      MetricName: CaughtUp
      Dimensions: [{ Name: Stack, Value: !Ref AWS::StackName }]
      Statistic: Sum
      Period: 900
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  CatchUpFailingAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-catch-up-failing
      AlarmDescription: !Sub A sender's API cannot be compared with the inbox. See ${RunbookUrl}#catch-up-failing
      Namespace: Pokea
      MetricName: CatchUpFailed
      Dimensions: [{ Name: Stack, Value: !Ref AWS::StackName }]
      Statistic: Sum
      Period: 3600
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  # A quiet sender retries minutes apart, so any two five-minute periods with a 5xx in half an hour raise the alarm.
  ServerErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-server-errors
      AlarmDescription: !Sub Senders are being answered 5xx. See ${RunbookUrl}#server-errors
      Namespace: !Sub Pokea/${AWS::StackName}
      MetricName: GatewayFailed
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 6
      DatapointsToAlarm: 2
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  GatewayThrottlingAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-gateway-throttling
      AlarmDescription: !Sub Senders are being answered 429. See ${RunbookUrl}#gateway-throttling
      Namespace: !Sub Pokea/${AWS::StackName}
      MetricName: GatewayThrottled
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  GatewayRefusalsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-gateway-refusals
      AlarmDescription: !Sub Requests were too large or were blocked. Their sender may not retry. See ${RunbookUrl}#gateway-refusals
      Namespace: !Sub Pokea/${AWS::StackName}
      MetricName: GatewayRefused
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  FaultsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-faults
      AlarmDescription: !Sub Pokea's own calls to AWS have been failing for 15 minutes. See ${RunbookUrl}#faults
      Namespace: Pokea
      MetricName: Fault
      Dimensions: [{ Name: Stack, Value: !Ref AWS::StackName }]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 3
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  DeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-dead-letters
      AlarmDescription: !Sub The worker failed five times on a message. See ${RunbookUrl}#dead-letters
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{ Name: QueueName, Value: !GetAtt DeadLetterQueue.QueueName }]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  DroppedInvocationsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-dropped-invocations
      AlarmDescription: !Sub Lambda took the worker for a loop and stopped it. See ${RunbookUrl}#dropped-invocations
      Namespace: AWS/Lambda
      MetricName: RecursiveInvocationsDropped
      Dimensions: [{ Name: FunctionName, Value: !Ref WorkerFunction }]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  # Missing data raises this alarm, so the warm-up gives a new stack time for its first rounds.
  SweeperStoppedAlarm:
    Type: AWS::CloudWatch::Alarm
    DependsOn: SweepFunctionEveryMinutePermission
    Properties:
      AlarmName: !Sub ${AWS::StackName}-sweeper-stopped
      AlarmDescription: !Sub The sweeper has not finished a round in ten minutes, so retries wait. See ${RunbookUrl}#sweeper-stopped
      Namespace: Pokea
      MetricName: Swept
      Dimensions: [{ Name: Stack, Value: !Ref AWS::StackName }]
      Statistic: SampleCount
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      WarmUpConfiguration: { WarmUpPeriodDurationInMinutes: 15 }
      AlarmActions: [!Ref AlarmTopic]

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      DashboardName: !Sub ${AWS::StackName}-${AWS::Region}
      DashboardBody: !Sub |
        {"widgets": [
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Received", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
              ["Pokea", "Accepted", "Stack", "${AWS::StackName}"],
              ["Pokea", "Duplicate", "Stack", "${AWS::StackName}"],
              ["Pokea", "Variant", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Turned away", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
              ["Pokea", "Refused", "Stack", "${AWS::StackName}"],
              ["Pokea", "Unavailable", "Stack", "${AWS::StackName}"],
              ["Pokea/${AWS::StackName}", "GatewayFailed"],
              ["Pokea/${AWS::StackName}", "GatewayThrottled"],
              ["Pokea/${AWS::StackName}", "GatewayRefused"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Time in the receive function (p99, ms)", "region": "${AWS::Region}", "stat": "p99", "period": 60, "metrics": [
              ["AWS/Lambda", "Duration", "FunctionName", "${ReceiveFunction}", {"label": "receive"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Deliveries", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
              ["Pokea", "Delivered", "Stack", "${AWS::StackName}"],
              ["Pokea", "AttemptFailed", "Stack", "${AWS::StackName}"],
              ["Pokea", "Dead", "Stack", "${AWS::StackName}"],
              ["Pokea", "Superseded", "Stack", "${AWS::StackName}"],
              ["Pokea", "Unrouted", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Waiting for a person", "region": "${AWS::Region}", "stat": "Maximum", "period": 60, "metrics": [
              ["Pokea", "DeadDeliveries", "Stack", "${AWS::StackName}"],
              ["Pokea", "HeldEvents", "Stack", "${AWS::StackName}"],
              ["Pokea", "FailingDestinations", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Oldest overdue work (s)", "region": "${AWS::Region}", "stat": "Maximum", "period": 60, "metrics": [
              ["Pokea", "OverdueSeconds", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Backlog by destination", "region": "${AWS::Region}", "stat": "Maximum", "period": 60, "metrics": [
              [{"id": "e1", "expression": "SEARCH('{Pokea,Destination,Stack} Stack=\"${AWS::StackName}\" MetricName=\"Backlog\"', 'Maximum', 60)"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Deliveries a second, while paced", "region": "${AWS::Region}", "stat": "Maximum", "period": 60, "metrics": [
              [{"id": "e1", "expression": "SEARCH('{Pokea,Destination,Stack} Stack=\"${AWS::StackName}\" MetricName=\"PerSecond\"', 'Maximum', 60)"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Limit on requests at once", "region": "${AWS::Region}", "stat": "Maximum", "period": 60, "metrics": [
              [{"id": "e1", "expression": "SEARCH('{Pokea,Destination,Stack} Stack=\"${AWS::StackName}\" MetricName=\"Limit\"', 'Maximum', 60)"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Until the backlog is through (s)", "region": "${AWS::Region}", "stat": "Maximum", "period": 60, "metrics": [
              [{"id": "e1", "expression": "SEARCH('{Pokea,Destination,Stack} Stack=\"${AWS::StackName}\" MetricName=\"SecondsLeft\"', 'Maximum', 60)"}]]}},
          {"type": "log", "width": 8, "height": 6, "properties": {
            "title": "Why destinations are paced", "region": "${AWS::Region}", "view": "table",
            "query": "SOURCE '${SweepLog}' | filter ispresent(reason) | stats latest(reason) as why, latest(Backlog) as waiting by Destination"}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Messages waiting", "region": "${AWS::Region}", "stat": "Maximum", "period": 60, "metrics": [
              ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${Queue.QueueName}", {"label": "queue"}],
              ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${DeadLetterQueue.QueueName}", {"label": "dead letters"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Faults and oddities", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
              ["Pokea", "Fault", "Stack", "${AWS::StackName}"],
              ["Pokea", "Unreadable", "Stack", "${AWS::StackName}"],
              ["Pokea", "Unordered", "Stack", "${AWS::StackName}"],
              ["Pokea", "Held", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Function errors", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
              ["AWS/Lambda", "Errors", "FunctionName", "${ReceiveFunction}", {"label": "receive"}],
              ["AWS/Lambda", "Errors", "FunctionName", "${WorkerFunction}", {"label": "worker"}],
              ["AWS/Lambda", "Errors", "FunctionName", "${SweepFunction}", {"label": "sweep"}],
              ["AWS/Lambda", "Errors", "FunctionName", "${AdminFunction}", {"label": "admin"}]]}}
        ]}

Outputs:
  Endpoint:
    Description: Senders post to this URL followed by /webhooks/SOURCE.
    Value: !If
      - HasDomain
      - !Sub https://${DomainName}
      - !If
        - IsRest
        - !Sub https://${RestApi}.execute-api.${AWS::Region}.${AWS::URLSuffix}/live
        - !GetAtt HttpApi.ApiEndpoint
  DomainTarget:
    Condition: HasDomain
    Description: What the custom domain must point at.
    Value: !GetAtt Domain.RegionalDomainName
  Table:
    Value: !Ref Table
  QueueUrl:
    Value: !Ref Queue
  DeadLetterQueueUrl:
    Value: !Ref DeadLetterQueue
  Bucket:
    Value: !Ref Bucket
  SourceSecret:
    Value: !GetAtt SourceSecret.Id
  DestinationSecret:
    Value: !GetAtt DestinationSecret.Id
  ConfigLayer:
    Value: !Ref ConfigLayer
  ReceiveFunction:
    Value: !Ref ReceiveFunction
  WorkerFunction:
    Value: !Ref WorkerFunction
  SweepFunction:
    Value: !Ref SweepFunction
  AdminFunction:
    Value: !Ref AdminFunction
  SweepRule:
    Value: !Ref SweepFunctionEveryMinute
  AlarmTopic:
    Value: !Ref AlarmTopic
  OperatorPolicy:
    Value: !Ref OperatorPolicy
  Environment:
    Value: !Ref Environment
  Version:
    Value: 0.2.0
