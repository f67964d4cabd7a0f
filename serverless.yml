# make lambda, then: npx osls@4 deploy --region REGION --param cluster=EKS_CLUSTER --param namespaces=db
# docs/reference/lambda.md lists every parameter.
service: psmdb-reconciler
configValidationMode: error

params:
  default:
    namespaces: ""
    namespaceSelector: ""
    defaultMode: manual
    readOnly: "false"
    # login and pmm need host names that resolve from Lambda, which *.svc names do not.
    # Without login, no cluster is better than Unverified.
    probes: store,bucket
    # A state expires after twice this, and is renewed by a sweep. Keep it well above the sweep's 300 seconds.
    recheckSeconds: "900"
    # Each needs the chart's value of that name under restoreGuard, and the login probe.
    deleteRecoverySecrets: "false"
    refreshStorageCredentials: "false"
    restartSidecars: "false"
    # age public keys, with commas. With any, a recovery kit that they open is kept beside each backup.
    sealTo: ""
    # users-source may name secrets under PREFIX/NAMESPACE/ only.
    secretPrefix: psmdb
    # With "true", a rotation may write those secrets, and the rotation function may be given to Secrets Manager.
    storeWrites: "false"
    maxRotations: ""
    # The namespace of the chart's release, where rotations take turns.
    rotationNamespace: psmdb-reconciler
    # A label of namespaces. Those with different values of it neither wait for nor halt each other's rotations.
    rotationGroupLabel: ""
    groupPrefix: psmdb-reconciler
    webhookSecret: ""
    webhookConcurrency: "5"
    # The web address of your copy of this page, to which each alarm's description leads.
    runbookUrl: docs/reference/alerts.md
    network: public
    subnets: ""
    securityGroups: ""

custom:
  name: ${self:service}-${sls:stage}
  vpc:
    vpc:
      subnetIds: !Split [",", "${param:subnets}"]
      securityGroupIds: !Split [",", "${param:securityGroups}"]
  webhooks:
    # Looked up with webhookSecret after its name, and so found only where that is empty.
    closed: {url: false, concurrency: 0}
    limit: {none: !Ref AWS::NoValue}
  storeWrites:
    "false": {paths: "", effect: Deny}
    "true": {paths: "aws-secretsmanager://${param:secretPrefix}/{namespace}/*", effect: Allow}
  vpcPolicies:
    public: []
    vpc: [!Sub "arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaVPCAccessExecutionRole"]

provider:
  name: aws
  runtime: python3.13
  architecture: x86_64
  memorySize: 512
  timeout: 120
  logRetentionInDays: 30
  environment:
    PSMDB_RECONCILER_EKS_CLUSTER: ${param:cluster}
    PSMDB_RECONCILER_NAMESPACE: ${param:namespaces}
    PSMDB_RECONCILER_NAMESPACE_SELECTOR: ${param:namespaceSelector}
    PSMDB_RECONCILER_DEFAULT_MODE: ${param:defaultMode}
    PSMDB_RECONCILER_READ_ONLY: ${param:readOnly}
    PSMDB_RECONCILER_PROBES: ${param:probes}
    PSMDB_RECONCILER_RECHECK_SECONDS: ${param:recheckSeconds}
    PSMDB_RECONCILER_ALLOW_STORE_PATH: aws-secretsmanager://${param:secretPrefix}/{namespace}/*
    PSMDB_RECONCILER_ALLOW_STORE_WRITE: ${self:custom.storeWrites.${param:storeWrites}.paths}
    PSMDB_RECONCILER_MAX_ROTATIONS: ${param:maxRotations}
    PSMDB_RECONCILER_ROTATION_NAMESPACE: ${param:rotationNamespace}
    PSMDB_RECONCILER_ROTATION_GROUP_LABEL: ${param:rotationGroupLabel}
    PSMDB_RECONCILER_RESTART_SIDECARS: ${param:restartSidecars}
    PSMDB_RECONCILER_SEAL_TO: ${param:sealTo}
    PSMDB_RECONCILER_METRICS_NAMESPACE: ${self:custom.name}
    PSMDB_RECONCILER_SINK: eventbridge://${self:custom.name}

package:
  artifact: dist/lambda.zip

functions:
  secret-wait:
    handler: psmdb_reconciler.entrypoints.aws_lambda.secret_wait
    role: SecretWaitRole
    vpc: ${self:custom.vpc.${param:network}, null}
    events:
      - sqs:
          arn: !GetAtt SecretWaitQueue.Arn
          functionResponseType: ReportBatchItemFailures
          maximumConcurrency: 5
  internal-sync:
    handler: psmdb_reconciler.entrypoints.aws_lambda.internal_sync
    role: InternalSyncRole
    vpc: ${self:custom.vpc.${param:network}, null}
    events:
      - sqs:
          arn: !GetAtt InternalSyncQueue.Arn
          functionResponseType: ReportBatchItemFailures
          maximumConcurrency: 5
  pmm-enable:
    handler: psmdb_reconciler.entrypoints.aws_lambda.pmm_enable
    role: PmmEnableRole
    vpc: ${self:custom.vpc.${param:network}, null}
    events:
      - sqs:
          arn: !GetAtt PmmEnableQueue.Arn
          functionResponseType: ReportBatchItemFailures
          maximumConcurrency: 5
  tls:
    handler: psmdb_reconciler.entrypoints.aws_lambda.tls
    role: TlsRole
    vpc: ${self:custom.vpc.${param:network}, null}
    events:
      - sqs:
          arn: !GetAtt TlsQueue.Arn
          functionResponseType: ReportBatchItemFailures
          maximumConcurrency: 5
  restore-guard:
    handler: psmdb_reconciler.entrypoints.aws_lambda.restore_guard
    role: RestoreGuardRole
    environment:
      PSMDB_RECONCILER_DELETE_RECOVERY_SECRETS: ${param:deleteRecoverySecrets}
      PSMDB_RECONCILER_REFRESH_STORAGE_CREDENTIALS: ${param:refreshStorageCredentials}
    vpc: ${self:custom.vpc.${param:network}, null}
    events:
      - sqs:
          arn: !GetAtt RestoreGuardQueue.Arn
          functionResponseType: ReportBatchItemFailures
          maximumConcurrency: 5
  rotation:
    handler: psmdb_reconciler.entrypoints.aws_lambda.rotation
    role: RotationRole
    # A step waits for the cluster's turn, or for the proof.
    timeout: 900
    vpc: ${self:custom.vpc.${param:network}, null}
  sweep:
    handler: psmdb_reconciler.entrypoints.aws_lambda.sweep
    role: SweepRole
    vpc: ${self:custom.vpc.${param:network}, null}
    events:
      - schedule: rate(5 minutes)
  webhooks:
    handler: psmdb_reconciler.entrypoints.aws_lambda.webhooks
    role: WebhooksRole
    timeout: 15
    url: ${self:custom.webhooks.closed${param:webhookSecret}.url, true}
    reservedConcurrency: ${self:custom.webhooks.closed${param:webhookSecret}.concurrency, self:custom.webhooks.limit.${param:webhookConcurrency}, param:webhookConcurrency}
    environment:
      PSMDB_RECONCILER_WEBHOOK_SECRET_ID: ${param:webhookSecret}

resources:
  Resources:
    Bus:
      Type: AWS::Events::EventBus
      Properties:
        Name: ${self:custom.name}

    DeadLetters: &deadLetters
      Type: AWS::SQS::Queue
      Properties: {MessageRetentionPeriod: 1209600, SqsManagedSseEnabled: true}
    Undelivered: *deadLetters

    SecretWaitQueue: &queue
      Type: AWS::SQS::Queue
      Properties:
        # Six times the functions' timeout. A function shortens it for a record that has failed.
        VisibilityTimeout: 720
        SqsManagedSseEnabled: true
        RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadLetters.Arn, maxReceiveCount: 8}
    InternalSyncQueue: *queue
    PmmEnableQueue: *queue
    TlsQueue: *queue
    RestoreGuardQueue: *queue

    HintsRule:
      Type: AWS::Events::Rule
      Properties:
        EventBusName: !Ref Bus
        EventPattern:
          source: [psmdb-reconciler]
          detail-type: [psmdb-reconciler.object.changed, psmdb-reconciler.sweep]
        Targets:
          - &secretWaitTarget
            Id: secret-wait
            Arn: !GetAtt SecretWaitQueue.Arn
            DeadLetterConfig: &undelivered {Arn: !GetAtt Undelivered.Arn}
          - {Id: internal-sync, Arn: !GetAtt InternalSyncQueue.Arn, DeadLetterConfig: *undelivered}
          - {Id: pmm-enable, Arn: !GetAtt PmmEnableQueue.Arn, DeadLetterConfig: *undelivered}
          - {Id: tls, Arn: !GetAtt TlsQueue.Arn, DeadLetterConfig: *undelivered}
          - {Id: restore-guard, Arn: !GetAtt RestoreGuardQueue.Arn, DeadLetterConfig: *undelivered}
    WebhooksRule:
      Type: AWS::Events::Rule
      Properties:
        EventBusName: !Ref Bus
        EventPattern:
          source: [psmdb-reconciler]
          detail-type: [psmdb-reconciler.secret-store.changed]
        Targets: [*secretWaitTarget]
    # Secrets Manager sends to the default bus only. The second rule needs a CloudTrail trail.
    SecretLabelRule:
      Type: AWS::Events::Rule
      Properties:
        EventPattern:
          source: [aws.secretsmanager]
          detail: {labelUpdated: [AWSCURRENT]}
        Targets: [*secretWaitTarget]
    SecretCreatedRule:
      Type: AWS::Events::Rule
      Properties:
        EventPattern:
          source: [aws.secretsmanager]
          detail: {eventName: [CreateSecret, RestoreSecret]}
        Targets: [*secretWaitTarget]

    QueuePolicy:
      Type: AWS::SQS::QueuePolicy
      Properties:
        Queues:
          - !Ref SecretWaitQueue
          - !Ref InternalSyncQueue
          - !Ref PmmEnableQueue
          - !Ref TlsQueue
          - !Ref RestoreGuardQueue
          - !Ref Undelivered
        PolicyDocument:
          Version: "2012-10-17"
          Statement:
            - Effect: Allow
              Principal: {Service: events.amazonaws.com}
              Action: sqs:SendMessage
              # In a queue's own policy, this means that queue.
              Resource: "*"
              Condition:
                ArnEquals:
                  aws:SourceArn:
                    - !GetAtt HintsRule.Arn
                    - !GetAtt WebhooksRule.Arn
                    - !GetAtt SecretLabelRule.Arn
                    - !GetAtt SecretCreatedRule.Arn

    SecretWaitRole:
      Type: AWS::IAM::Role
      Properties:
        AssumeRolePolicyDocument: &lambdaMayAssume
          Version: "2012-10-17"
          Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
        ManagedPolicyArns: ${self:custom.vpcPolicies.${param:network}}
        Policies:
          - PolicyName: own
            PolicyDocument:
              Version: "2012-10-17"
              Statement:
                - &writeLogs
                  Effect: Allow
                  Action: [logs:CreateLogStream, logs:PutLogEvents]
                  Resource: !GetAtt SecretDashwaitLogGroup.Arn
                - &findCluster
                  Effect: Allow
                  Action: eks:DescribeCluster
                  Resource: !Sub arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/${param:cluster}
                - &readQueue
                  Effect: Allow
                  Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes, sqs:ChangeMessageVisibility]
                  Resource: !GetAtt SecretWaitQueue.Arn
                - &readStore
                  Effect: Allow
                  Action: secretsmanager:GetSecretValue
                  Resource: !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${param:secretPrefix}/*
                - &writeStore
                  <<: *readStore
                  Effect: ${self:custom.storeWrites.${param:storeWrites}.effect}
                  Action: [secretsmanager:PutSecretValue, secretsmanager:UpdateSecretVersionStage]
    RotationRole:
      Type: AWS::IAM::Role
      Properties:
        AssumeRolePolicyDocument: *lambdaMayAssume
        ManagedPolicyArns: ${self:custom.vpcPolicies.${param:network}}
        Policies:
          - PolicyName: own
            PolicyDocument:
              Version: "2012-10-17"
              Statement:
                - {<<: *writeLogs, Resource: !GetAtt RotationLogGroup.Arn}
                - *findCluster
                - {<<: *readStore, Action: [secretsmanager:GetSecretValue, secretsmanager:DescribeSecret]}
                - *writeStore
    RotationPermission:
      Type: AWS::Lambda::Permission
      Properties:
        FunctionName: !GetAtt RotationLambdaFunction.Arn
        Action: lambda:InvokeFunction
        Principal: secretsmanager.amazonaws.com
        SourceAccount: !Ref AWS::AccountId
    InternalSyncRole:
      Type: AWS::IAM::Role
      Properties:
        AssumeRolePolicyDocument: *lambdaMayAssume
        ManagedPolicyArns: ${self:custom.vpcPolicies.${param:network}}
        Policies:
          - PolicyName: own
            PolicyDocument:
              Version: "2012-10-17"
              Statement:
                - {<<: *writeLogs, Resource: !GetAtt InternalDashsyncLogGroup.Arn}
                - *findCluster
                - {<<: *readQueue, Resource: !GetAtt InternalSyncQueue.Arn}
    PmmEnableRole:
      Type: AWS::IAM::Role
      Properties:
        AssumeRolePolicyDocument: *lambdaMayAssume
        ManagedPolicyArns: ${self:custom.vpcPolicies.${param:network}}
        Policies:
          - PolicyName: own
            PolicyDocument:
              Version: "2012-10-17"
              Statement:
                - {<<: *writeLogs, Resource: !GetAtt PmmDashenableLogGroup.Arn}
                - *findCluster
                - {<<: *readQueue, Resource: !GetAtt PmmEnableQueue.Arn}
    TlsRole:
      Type: AWS::IAM::Role
      Properties:
        AssumeRolePolicyDocument: *lambdaMayAssume
        ManagedPolicyArns: ${self:custom.vpcPolicies.${param:network}}
        Policies:
          - PolicyName: own
            PolicyDocument:
              Version: "2012-10-17"
              Statement:
                - {<<: *writeLogs, Resource: !GetAtt TlsLogGroup.Arn}
                - *findCluster
                - {<<: *readQueue, Resource: !GetAtt TlsQueue.Arn}
    RestoreGuardRole:
      Type: AWS::IAM::Role
      Properties:
        AssumeRolePolicyDocument: *lambdaMayAssume
        ManagedPolicyArns: ${self:custom.vpcPolicies.${param:network}}
        Policies:
          - PolicyName: own
            PolicyDocument:
              Version: "2012-10-17"
              Statement:
                - {<<: *writeLogs, Resource: !GetAtt RestoreDashguardLogGroup.Arn}
                - *findCluster
                - {<<: *readQueue, Resource: !GetAtt RestoreGuardQueue.Arn}
    SweepRole:
      Type: AWS::IAM::Role
      Properties:
        AssumeRolePolicyDocument: *lambdaMayAssume
        ManagedPolicyArns: ${self:custom.vpcPolicies.${param:network}}
        Policies:
          - PolicyName: own
            PolicyDocument:
              Version: "2012-10-17"
              Statement:
                - {<<: *writeLogs, Resource: !GetAtt SweepLogGroup.Arn}
                - *findCluster
                - &publish {Effect: Allow, Action: [events:PutEvents, events:DescribeEventBus], Resource: !GetAtt Bus.Arn}
    WebhooksRole:
      Type: AWS::IAM::Role
      Properties:
        AssumeRolePolicyDocument: *lambdaMayAssume
        Policies:
          - PolicyName: own
            PolicyDocument:
              Version: "2012-10-17"
              Statement:
                - {<<: *writeLogs, Resource: !GetAtt WebhooksLogGroup.Arn}
                - *publish
                - Effect: Allow
                  Action: secretsmanager:GetSecretValue
                  Resource: !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${param:webhookSecret}-??????
    ForwarderPolicy:
      Type: AWS::IAM::ManagedPolicy
      Properties:
        PolicyDocument: {Version: "2012-10-17", Statement: [*publish]}

    # The chart binds each group to that function's Role.
    SecretWaitAccess:
      Type: AWS::EKS::AccessEntry
      Properties:
        ClusterName: ${param:cluster}
        PrincipalArn: !GetAtt SecretWaitRole.Arn
        KubernetesGroups: ["${param:groupPrefix}:secret-wait"]
    RotationAccess:
      Type: AWS::EKS::AccessEntry
      Properties:
        ClusterName: ${param:cluster}
        PrincipalArn: !GetAtt RotationRole.Arn
        KubernetesGroups: ["${param:groupPrefix}:secret-wait"]
    InternalSyncAccess:
      Type: AWS::EKS::AccessEntry
      Properties:
        ClusterName: ${param:cluster}
        PrincipalArn: !GetAtt InternalSyncRole.Arn
        KubernetesGroups: ["${param:groupPrefix}:internal-sync"]
    PmmEnableAccess:
      Type: AWS::EKS::AccessEntry
      Properties:
        ClusterName: ${param:cluster}
        PrincipalArn: !GetAtt PmmEnableRole.Arn
        KubernetesGroups: ["${param:groupPrefix}:pmm-enable"]
    TlsAccess:
      Type: AWS::EKS::AccessEntry
      Properties:
        ClusterName: ${param:cluster}
        PrincipalArn: !GetAtt TlsRole.Arn
        KubernetesGroups: ["${param:groupPrefix}:tls"]
    RestoreGuardAccess:
      Type: AWS::EKS::AccessEntry
      Properties:
        ClusterName: ${param:cluster}
        PrincipalArn: !GetAtt RestoreGuardRole.Arn
        KubernetesGroups: ["${param:groupPrefix}:restore-guard"]
    SweepAccess:
      Type: AWS::EKS::AccessEntry
      Properties:
        ClusterName: ${param:cluster}
        PrincipalArn: !GetAtt SweepRole.Arn
        KubernetesGroups: ["${param:groupPrefix}:sweep"]

    # Subscribe to this topic. Every alarm notifies it.
    AlarmTopic:
      Type: AWS::SNS::Topic

    # One alarm for each critical alert of infra/alerts.yaml, on the metrics of entrypoints/cloudwatch.py. A sweep may
    # fall into the next period, so each alarm allows for two periods without its fault before it clears.
    LockedOutAlarm:
      Type: AWS::CloudWatch::Alarm
      Properties: &faultAlarm
        AlarmDescription: |-
          MongoDB rejects the system users, or a restore is about to replace them.
          Run at once: psmdb-reconciler recover CLUSTER -n NAMESPACE --wait 24h
          Find the cluster: psmdb-reconciler doctor -A. Then read: psmdb-reconciler explain CODE
          Runbook: ${param:runbookUrl}#psmdblockedout
        MetricName: LockedOut
        DatapointsToAlarm: 1
        EvaluationPeriods: 3
        Namespace: ${self:custom.name}
        Statistic: Maximum
        Period: 300
        ComparisonOperator: GreaterThanThreshold
        Threshold: 0
        # With no data the alarm is neither OK nor in alarm, and the function's own alarm below goes off.
        TreatMissingData: missing
        AlarmActions: &notify [!Ref AlarmTopic]
        OKActions: *notify
    KeyLostAlarm:
      Type: AWS::CloudWatch::Alarm
      Properties:
        <<: *faultAlarm
        AlarmDescription: |-
          A key is lost or replaced. Restart nothing, and restore the original Secret.
          Find the cluster: psmdb-reconciler doctor -A. Then read: psmdb-reconciler explain CODE
          Runbook: ${param:runbookUrl}#psmdbkeylost
        MetricName: KeyLost
        DatapointsToAlarm: 1
        EvaluationPeriods: 3
    RestoreFailingAlarm:
      Type: AWS::CloudWatch::Alarm
      Properties:
        <<: *faultAlarm
        AlarmDescription: |-
          A restore has left the data or the logins half done.
          Find the cluster: psmdb-reconciler doctor -A. Then read: psmdb-reconciler explain CODE
          Runbook: ${param:runbookUrl}#psmdbrestorefailing
        MetricName: RestoreFailing
        DatapointsToAlarm: 1
        EvaluationPeriods: 3
    RecoveryFailedAlarm:
      Type: AWS::CloudWatch::Alarm
      Properties:
        <<: *faultAlarm
        AlarmDescription: |-
          The logins have not been recovered after a restore.
          Find the cluster: psmdb-reconciler doctor -A. Then read: psmdb-reconciler explain RecoveryFailed
          Runbook: ${param:runbookUrl}#psmdbrecoveryfailed
        MetricName: RecoveryFailed
        DatapointsToAlarm: 2
        EvaluationPeriods: 4
    RotationStalledAlarm:
      Type: AWS::CloudWatch::Alarm
      Properties:
        <<: *faultAlarm
        AlarmDescription: |-
          The Secrets and MongoDB disagree about a password.
          Find the cluster: psmdb-reconciler doctor -A. Then read: psmdb-reconciler explain CODE
          Runbook: ${param:runbookUrl}#psmdbrotationstalled
        MetricName: RotationStalled
        DatapointsToAlarm: 3
        EvaluationPeriods: 5
    RotationsHaltedAlarm:
      Type: AWS::CloudWatch::Alarm
      Properties:
        <<: *faultAlarm
        AlarmDescription: |-
          A password rotation failed or was undone, and no other begins until a person resumes.
          Find the cluster: psmdb-reconciler doctor -A. Then read: psmdb-reconciler explain RotationFailed
          Runbook: ${param:runbookUrl}#psmdbrotationshalted
        MetricName: RotationsHalted
        DatapointsToAlarm: 1
        EvaluationPeriods: 3
    CertificateExpiringAlarm:
      Type: AWS::CloudWatch::Alarm
      Properties:
        <<: *faultAlarm
        AlarmDescription: |-
          A certificate or its CA has not been renewed.
          Find the cluster: psmdb-reconciler doctor -A. Then read: psmdb-reconciler explain CODE
          Runbook: ${param:runbookUrl}#psmdbcertificateexpiring
        MetricName: CertificateExpiring
        DatapointsToAlarm: 3
        EvaluationPeriods: 5
    BackupDamagedAlarm:
      Type: AWS::CloudWatch::Alarm
      Properties:
        <<: *faultAlarm
        AlarmDescription: |-
          The newest backup lacks objects in its bucket, and cannot be restored.
          Find the cluster: psmdb-reconciler doctor -A. Then read: psmdb-reconciler explain BackupDamaged
          Runbook: ${param:runbookUrl}#psmdbbackupdamaged
        MetricName: BackupDamaged
        DatapointsToAlarm: 2
        EvaluationPeriods: 4
    OperatorErrorAlarm:
      Type: AWS::CloudWatch::Alarm
      Properties:
        <<: *faultAlarm
        AlarmDescription: |-
          The operator reports an error that no finding explains.
          Find the cluster: psmdb-reconciler doctor -A. Then read: psmdb-reconciler explain OperatorError
          Runbook: ${param:runbookUrl}#psmdboperatorerror
        MetricName: OperatorError
        DatapointsToAlarm: 3
        EvaluationPeriods: 5
    OperatorNotRunningAlarm:
      Type: AWS::CloudWatch::Alarm
      Properties:
        <<: *faultAlarm
        AlarmDescription: |-
          The operator is scaled to zero, or has no ready pod.
          Find the cluster: psmdb-reconciler doctor -A. Then read: psmdb-reconciler explain OperatorNotRunning
          Runbook: ${param:runbookUrl}#psmdboperatornotrunning
        MetricName: OperatorNotRunning
        DatapointsToAlarm: 3
        EvaluationPeriods: 5

    SecretWaitSilentAlarm:
      Type: AWS::CloudWatch::Alarm
      Properties: &silentAlarm
        AlarmDescription: |-
          A function has finished no sweep in 15 minutes, so its faults would go unnoticed. Read its log and the sweep's.
          Check the clusters yourself meanwhile: psmdb-reconciler doctor -A
          Runbook: ${param:runbookUrl}#psmdbreconcilersilent
        Namespace: ${self:custom.name}
        MetricName: Sweeps
        Dimensions: [{Name: Function, Value: secret-wait}]
        Statistic: Sum
        Period: 300
        EvaluationPeriods: 3
        ComparisonOperator: LessThanThreshold
        Threshold: 1
        TreatMissingData: breaching
        AlarmActions: *notify
        OKActions: *notify
    InternalSyncSilentAlarm:
      Type: AWS::CloudWatch::Alarm
      Properties: {<<: *silentAlarm, Dimensions: [{Name: Function, Value: internal-sync}]}
    PmmEnableSilentAlarm:
      Type: AWS::CloudWatch::Alarm
      Properties: {<<: *silentAlarm, Dimensions: [{Name: Function, Value: pmm-enable}]}
    TlsSilentAlarm:
      Type: AWS::CloudWatch::Alarm
      Properties: {<<: *silentAlarm, Dimensions: [{Name: Function, Value: tls}]}
    RestoreGuardSilentAlarm:
      Type: AWS::CloudWatch::Alarm
      Properties: {<<: *silentAlarm, Dimensions: [{Name: Function, Value: restore-guard}]}

    DeadLettersAlarm:
      Type: AWS::CloudWatch::Alarm
      Properties: &queueHoldsMessages
        AlarmDescription: |-
          Events could not be delivered or handled, and wait in this queue.
          Runbook: ${param:runbookUrl}#events-in-a-dead-letter-queue
        AlarmActions: *notify
        OKActions: *notify
        Namespace: AWS/SQS
        MetricName: ApproximateNumberOfMessagesVisible
        Dimensions: [{Name: QueueName, Value: !GetAtt DeadLetters.QueueName}]
        Statistic: Maximum
        Period: 300
        EvaluationPeriods: 1
        ComparisonOperator: GreaterThanThreshold
        Threshold: 0
        TreatMissingData: notBreaching
    UndeliveredAlarm:
      Type: AWS::CloudWatch::Alarm
      Properties:
        <<: *queueHoldsMessages
        Dimensions: [{Name: QueueName, Value: !GetAtt Undelivered.QueueName}]

    ErrorsAlarm:
      Type: AWS::CloudWatch::Alarm
      Properties:
        AlarmDescription: |-
          A function crashed or timed out, or logged a fault that it could not retry.
          Runbook: ${param:runbookUrl}#errors-in-a-lambda
        AlarmActions: *notify
        OKActions: *notify
        Metrics:
          - {Id: total, Expression: SUM(METRICS())}
          - Id: secret_wait
            ReturnData: false
            MetricStat:
              <<: &sum {Period: 300, Stat: Sum}
              Metric: {Namespace: AWS/Lambda, MetricName: Errors, Dimensions: [{Name: FunctionName, Value: !Ref SecretDashwaitLambdaFunction}]}
          - Id: internal_sync
            ReturnData: false
            MetricStat:
              <<: *sum
              Metric: {Namespace: AWS/Lambda, MetricName: Errors, Dimensions: [{Name: FunctionName, Value: !Ref InternalDashsyncLambdaFunction}]}
          - Id: pmm_enable
            ReturnData: false
            MetricStat:
              <<: *sum
              Metric: {Namespace: AWS/Lambda, MetricName: Errors, Dimensions: [{Name: FunctionName, Value: !Ref PmmDashenableLambdaFunction}]}
          - Id: tls
            ReturnData: false
            MetricStat:
              <<: *sum
              Metric: {Namespace: AWS/Lambda, MetricName: Errors, Dimensions: [{Name: FunctionName, Value: !Ref TlsLambdaFunction}]}
          - Id: restore_guard
            ReturnData: false
            MetricStat:
              <<: *sum
              Metric: {Namespace: AWS/Lambda, MetricName: Errors, Dimensions: [{Name: FunctionName, Value: !Ref RestoreDashguardLambdaFunction}]}
          - Id: rotation
            ReturnData: false
            MetricStat:
              <<: *sum
              Metric: {Namespace: AWS/Lambda, MetricName: Errors, Dimensions: [{Name: FunctionName, Value: !Ref RotationLambdaFunction}]}
          - Id: sweep
            ReturnData: false
            MetricStat:
              <<: *sum
              Metric: {Namespace: AWS/Lambda, MetricName: Errors, Dimensions: [{Name: FunctionName, Value: !Ref SweepLambdaFunction}]}
          - Id: webhooks
            ReturnData: false
            MetricStat:
              <<: *sum
              Metric: {Namespace: AWS/Lambda, MetricName: Errors, Dimensions: [{Name: FunctionName, Value: !Ref WebhooksLambdaFunction}]}
          - Id: logged
            ReturnData: false
            MetricStat:
              <<: *sum
              Metric: {Namespace: "${self:custom.name}", MetricName: Faults}
        EvaluationPeriods: 1
        ComparisonOperator: GreaterThanThreshold
        Threshold: 0
        TreatMissingData: notBreaching
    UnreadableNamespaces:
      Type: AWS::Logs::MetricFilter
      Properties:
        LogGroupName: !Ref SweepLogGroup
        FilterPattern: '"could not look at a namespace"'
        MetricTransformations: &fault [{MetricNamespace: "${self:custom.name}", MetricName: Faults, MetricValue: "1"}]
    LostNotifications:
      Type: AWS::Logs::MetricFilter
      Properties:
        LogGroupName: !Ref WebhooksLogGroup
        FilterPattern: '"could not take a notification"'
        MetricTransformations: *fault

  Outputs:
    AlarmTopicArn: {Value: !Ref AlarmTopic}
    BusName: {Value: !Ref Bus}
    ForwarderPolicyArn: {Value: !Ref ForwarderPolicy}
