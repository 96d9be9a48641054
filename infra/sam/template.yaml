AWSTemplateFormatVersion: "2010-09-09"
Transform: [AWS::LanguageExtensions, AWS::Serverless-2016-10-31]
Description: The watchpost functions for one EKS cluster in this account and region, with their queues and alarms.

Metadata:
  # It takes the empty default of SecurityGroupIds for an id, though a rule keeps that from being used.
  cfn-lint: {config: {ignore_checks: [W1033]}}

Parameters:
  ClusterName:
    Description: The EKS cluster.
    Type: String
    AllowedPattern: '[A-Za-z0-9][\w-]*'
  Namespace:
    Description: Where you will install the chart.
    Type: String
    Default: watchpost
  OidcProvider:
    Description: For IRSA, the cluster's OIDC issuer without https://. Leave it empty for Pod Identity.
    Type: String
    Default: ""

  EnableNodeTagger:
    Type: String
    AllowedValues: ["true", "false"]
    Default: "true"
  NodeTaggerLabels:
    Description: The labels to copy, set apart by commas.
    Type: String
    Default: ""
    AllowedPattern: '[\w.:/@=+*,-]*'
  NodeTaggerAnnotations:
    Description: The annotations to copy.
    Type: String
    Default: ""
    AllowedPattern: '[\w.:/@=+*,-]*'
  NodeTaggerTagNames:
    Description: Only with `rename` in the settings, the tags that the policy should allow.
    Type: String
    Default: ""
    AllowedPattern: '[\w.:/@=+*,-]*'
  NodeTaggerSettings:
    Description: 'Optional, as in "prune: false".'
    Type: String
    Default: ""

  EnableNamespaceValues:
    Type: String
    AllowedValues: ["true", "false"]
    Default: "false"
  NamespaceValuesSettings:
    Description: 'As in "releaseSelector: platform=tenant".'
    Type: String
    Default: ""

  EnableJenkinsLibraries:
    Type: String
    AllowedValues: ["true", "false"]
    Default: "false"
  JenkinsLibrariesSettings:
    Description: 'As in "mode: relay".'
    Type: String
    Default: ""
  JenkinsSecretArn:
    Description: The secret that `credentials.awsSecret` names, if any.
    Type: String
    Default: ""

  EnableFluxInstall:
    Type: String
    AllowedValues: ["true", "false"]
    Default: "false"
  FluxInstallSettings:
    Description: 'As in "request: watchpost/flux-install".'
    Type: String
    Default: ""

  EnableReleaseReport:
    Type: String
    AllowedValues: ["true", "false"]
    Default: "false"
  ReleaseReportSettings:
    Description: 'Optional, as in "grace: 5m".'
    Type: String
    Default: ""

  AccessEntries:
    Description: Let functions into the cluster. If false, map each role to the group watchpost:FUNCTION in aws-auth.
    Type: String
    AllowedValues: ["true", "false"]
    Default: "true"
  SubnetIds:
    Description: To reach a private API server or Jenkins, set apart by commas. The tagger stays outside.
    Type: String
    Default: ""
  SecurityGroupIds:
    Description: With SubnetIds.
    Type: String
    Default: ""
  AlarmActions:
    Description: ARNs to tell of alarms, set apart by commas.
    Type: String
    Default: ""
  MaxConcurrency:
    Type: Number
    Default: 5
    MinValue: 2
    MaxValue: 1000

Rules:
  SubnetsHaveGroups:
    RuleCondition: !Not [!Equals [!Ref SubnetIds, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref SecurityGroupIds, ""]]
        AssertDescription: SubnetIds needs SecurityGroupIds.
  NodeTaggerHasKeys:
    RuleCondition: !Equals [!Ref EnableNodeTagger, "true"]
    Assertions:
      - Assert: !Not [!And [!Equals [!Ref NodeTaggerLabels, ""], !Equals [!Ref NodeTaggerAnnotations, ""]]]
        AssertDescription: node-tagger needs NodeTaggerLabels or NodeTaggerAnnotations.
  NamespaceValuesHasSettings:
    RuleCondition: !Equals [!Ref EnableNamespaceValues, "true"]
    Assertions:
      - Assert: !Not [!Equals [!Ref NamespaceValuesSettings, ""]]
        AssertDescription: namespace-values needs NamespaceValuesSettings.
  JenkinsLibrariesHasSettings:
    RuleCondition: !Equals [!Ref EnableJenkinsLibraries, "true"]
    Assertions:
      - Assert: !Not [!Equals [!Ref JenkinsLibrariesSettings, ""]]
        AssertDescription: jenkins-libraries needs JenkinsLibrariesSettings.
  FluxInstallHasSettings:
    RuleCondition: !Equals [!Ref EnableFluxInstall, "true"]
    Assertions:
      - Assert: !Not [!Equals [!Ref FluxInstallSettings, ""]]
        AssertDescription: flux-install needs FluxInstallSettings.

Mappings:
  Functions:
    NodeTagger: {Name: node-tagger}
    NamespaceValues: {Name: namespace-values}
    JenkinsLibraries: {Name: jenkins-libraries}
    FluxInstall: {Name: flux-install}
    ReleaseReport: {Name: release-report}

Conditions:
  HasNodeTagger: !Equals [!Ref EnableNodeTagger, "true"]
  HasNamespaceValues: !Equals [!Ref EnableNamespaceValues, "true"]
  HasJenkinsLibraries: !Equals [!Ref EnableJenkinsLibraries, "true"]
  HasFluxInstall: !Equals [!Ref EnableFluxInstall, "true"]
  HasReleaseReport: !Equals [!Ref EnableReleaseReport, "true"]
  AdmitsNamespaceValues: !And [!Condition HasNamespaceValues, !Equals [!Ref AccessEntries, "true"]]
  AdmitsJenkinsLibraries: !And [!Condition HasJenkinsLibraries, !Equals [!Ref AccessEntries, "true"]]
  AdmitsFluxInstall: !And [!Condition HasFluxInstall, !Equals [!Ref AccessEntries, "true"]]
  AdmitsReleaseReport: !And [!Condition HasReleaseReport, !Equals [!Ref AccessEntries, "true"]]
  HasLabels: !Not [!Equals [!Ref NodeTaggerLabels, ""]]
  HasAnnotations: !Not [!Equals [!Ref NodeTaggerAnnotations, ""]]
  HasTagNames: !Not [!Equals [!Ref NodeTaggerTagNames, ""]]
  HasJenkinsSecret: !And [!Condition HasJenkinsLibraries, !Not [!Equals [!Ref JenkinsSecretArn, ""]]]
  HasAlarmActions: !Not [!Equals [!Ref AlarmActions, ""]]
  InVpc: !Not [!Equals [!Ref SubnetIds, ""]]
  UsesPodIdentity: !Equals [!Ref OidcProvider, ""]

Globals:
  Function:
    Runtime: provided.al2023
    Handler: bootstrap
    MemorySize: 256
    Timeout: 60

Resources:
  NodeTagger:
    Type: AWS::Serverless::Function
    Condition: HasNodeTagger
    Metadata: {BuildMethod: makefile}
    Properties:
      CodeUri: .
      Role: !GetAtt NodeTaggerRole.Arn
      LoggingConfig: {LogGroup: !Ref NodeTaggerLogs}
      Environment:
        Variables:
          WATCHPOST_CONFIG_YAML: !Sub |
            sinks: {node-tagger: {sqs: {queueUrl: '${NodeTaggerQueue}', heartbeat: 5m}}}
            functions: {node-tagger: {sink: node-tagger, labels: '${NodeTaggerLabels}', annotations: '${NodeTaggerAnnotations}', ${NodeTaggerSettings}}}
            clusters: {'${ClusterName}': {}}

  NamespaceValues:
    Type: AWS::Serverless::Function
    Condition: HasNamespaceValues
    Metadata: {BuildMethod: makefile}
    Properties:
      CodeUri: .
      Role: !GetAtt NamespaceValuesRole.Arn
      LoggingConfig: {LogGroup: !Ref NamespaceValuesLogs}
      VpcConfig: !If [InVpc, {SubnetIds: !Split [",", !Ref SubnetIds], SecurityGroupIds: !Split [",", !Ref SecurityGroupIds]}, !Ref AWS::NoValue]
      Environment:
        Variables:
          WATCHPOST_CONFIG_YAML: !Sub |
            sinks: {namespace-values: {sqs: {queueUrl: '${NamespaceValuesQueue}', heartbeat: 5m}}}
            functions: {namespace-values: {sink: namespace-values, ${NamespaceValuesSettings}}}
            clusters: {'${ClusterName}': {aws: {region: ${AWS::Region}}, api: {eks: {name: '${ClusterName}'}}}}

  JenkinsLibraries:
    Type: AWS::Serverless::Function
    Condition: HasJenkinsLibraries
    Metadata: {BuildMethod: makefile}
    Properties:
      CodeUri: .
      Role: !GetAtt JenkinsLibrariesRole.Arn
      LoggingConfig: {LogGroup: !Ref JenkinsLibrariesLogs}
      VpcConfig: !If [InVpc, {SubnetIds: !Split [",", !Ref SubnetIds], SecurityGroupIds: !Split [",", !Ref SecurityGroupIds]}, !Ref AWS::NoValue]
      Environment:
        Variables:
          WATCHPOST_CONFIG_YAML: !Sub |
            sinks: {jenkins-libraries: {sqs: {queueUrl: '${JenkinsLibrariesQueue}', heartbeat: 5m}}}
            functions: {jenkins-libraries: {sink: jenkins-libraries, ${JenkinsLibrariesSettings}}}
            clusters: {'${ClusterName}': {aws: {region: ${AWS::Region}}, api: {eks: {name: '${ClusterName}'}}}}

  FluxInstall:
    Type: AWS::Serverless::Function
    Condition: HasFluxInstall
    Metadata: {BuildMethod: makefile}
    Properties:
      CodeUri: .
      Role: !GetAtt FluxInstallRole.Arn
      LoggingConfig: {LogGroup: !Ref FluxInstallLogs}
      VpcConfig: !If [InVpc, {SubnetIds: !Split [",", !Ref SubnetIds], SecurityGroupIds: !Split [",", !Ref SecurityGroupIds]}, !Ref AWS::NoValue]
      Environment:
        Variables:
          WATCHPOST_CONFIG_YAML: !Sub |
            sinks: {flux-install: {sqs: {queueUrl: '${FluxInstallQueue}', heartbeat: 5m}}}
            functions: {flux-install: {sink: flux-install, ${FluxInstallSettings}}}
            clusters: {'${ClusterName}': {aws: {region: ${AWS::Region}}, api: {eks: {name: '${ClusterName}'}}}}

  ReleaseReport:
    Type: AWS::Serverless::Function
    Condition: HasReleaseReport
    Metadata: {BuildMethod: makefile}
    Properties:
      CodeUri: .
      Role: !GetAtt ReleaseReportRole.Arn
      LoggingConfig: {LogGroup: !Ref ReleaseReportLogs}
      VpcConfig: !If [InVpc, {SubnetIds: !Split [",", !Ref SubnetIds], SecurityGroupIds: !Split [",", !Ref SecurityGroupIds]}, !Ref AWS::NoValue]
      Environment:
        Variables:
          WATCHPOST_CONFIG_YAML: !Sub |
            sinks: {release-report: {sqs: {queueUrl: '${ReleaseReportQueue}', heartbeat: 5m}}}
            functions: {release-report: {sink: release-report, ${ReleaseReportSettings}}}
            clusters: {'${ClusterName}': {aws: {region: ${AWS::Region}}, api: {eks: {name: '${ClusterName}'}}}}

  Fn::ForEach::Function:
    - F
    - [NodeTagger, NamespaceValues, JenkinsLibraries, FluxInstall, ReleaseReport]
    - ${F}DeadLetters:
        Type: AWS::SQS::Queue
        Condition: !Sub Has${F}
        Properties:
          FifoQueue: true
          SqsManagedSseEnabled: true
          MaximumMessageSize: 1048576
          MessageRetentionPeriod: 1209600
      ${F}Queue:
        Type: AWS::SQS::Queue
        Condition: !Sub Has${F}
        Properties:
          FifoQueue: true
          SqsManagedSseEnabled: true
          MaximumMessageSize: 1048576
          MessageRetentionPeriod: 1209600
          VisibilityTimeout: 360 # six timeouts
          DeduplicationScope: messageGroup
          FifoThroughputLimit: perMessageGroupId
          RedrivePolicy: {deadLetterTargetArn: {Fn::GetAtt: [!Sub "${F}DeadLetters", Arn]}, maxReceiveCount: 5}
      ${F}Mapping:
        Type: AWS::Lambda::EventSourceMapping
        Condition: !Sub Has${F}
        Properties:
          EventSourceArn: {Fn::GetAtt: [!Sub "${F}Queue", Arn]}
          FunctionName: {Ref: !Sub "${F}"}
          BatchSize: 10
          FunctionResponseTypes: [ReportBatchItemFailures] # or Lambda deletes the messages that failed
          ScalingConfig: {MaximumConcurrency: !Ref MaxConcurrency}
      ${F}Logs:
        Type: AWS::Logs::LogGroup
        Condition: !Sub Has${F}
        Properties:
          RetentionInDays: 30
      ${F}Role:
        Type: AWS::IAM::Role
        Condition: !Sub Has${F}
        Properties:
          AssumeRolePolicyDocument:
            Version: "2012-10-17"
            Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]
          ManagedPolicyArns: !If [InVpc, [!Sub "arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaVPCAccessExecutionRole"], []]
          Policies:
            - PolicyName: logs
              PolicyDocument:
                Version: "2012-10-17"
                Statement: [{Effect: Allow, Action: [logs:CreateLogStream, logs:PutLogEvents], Resource: [{Fn::GetAtt: [!Sub "${F}Logs", Arn]}]}]
            - PolicyName: queue
              PolicyDocument:
                Version: "2012-10-17"
                Statement:
                  - Effect: Allow
                    Action: [sqs:ChangeMessageVisibility, sqs:DeleteMessage, sqs:GetQueueAttributes, sqs:ReceiveMessage]
                    Resource: [{Fn::GetAtt: [!Sub "${F}Queue", Arn]}]
      ${F}SendPolicy:
        Type: AWS::IAM::Policy
        Condition: !Sub Has${F}
        Properties:
          PolicyName: !FindInMap [Functions, !Ref F, Name]
          Roles: [!Ref ForwarderRole]
          PolicyDocument:
            Version: "2012-10-17"
            Statement: [{Effect: Allow, Action: [sqs:SendMessage], Resource: [{Fn::GetAtt: [!Sub "${F}Queue", Arn]}]}]
      ${F}HeartbeatAlarm:
        Type: AWS::CloudWatch::Alarm
        Condition: !Sub Has${F}
        Properties:
          AlarmDescription: The forwarder, a watch, the queue or the function is down.
          Namespace: watchpost
          MetricName: Heartbeats
          Dimensions: [{Name: FunctionName, Value: {Ref: !Sub "${F}"}}, {Name: Cluster, Value: !Ref ClusterName}]
          Statistic: Sum
          ComparisonOperator: LessThanThreshold
          Threshold: 1
          Period: 300
          EvaluationPeriods: 3
          TreatMissingData: breaching
          AlarmActions: !If [HasAlarmActions, !Split [",", !Ref AlarmActions], []]
          OKActions: !If [HasAlarmActions, !Split [",", !Ref AlarmActions], []]
      ${F}RejectionsAlarm:
        Type: AWS::CloudWatch::Alarm
        Condition: !Sub Has${F}
        Properties:
          AlarmDescription: An object asked for the impossible. The function's log says which.
          Namespace: watchpost
          MetricName: Rejected
          Dimensions: [{Name: FunctionName, Value: {Ref: !Sub "${F}"}}]
          Statistic: Sum
          ComparisonOperator: GreaterThanThreshold
          Threshold: 0
          Period: 300
          EvaluationPeriods: 1
          TreatMissingData: notBreaching
          AlarmActions: !If [HasAlarmActions, !Split [",", !Ref AlarmActions], []]
          OKActions: !If [HasAlarmActions, !Split [",", !Ref AlarmActions], []]
      ${F}DeadLettersAlarm:
        Type: AWS::CloudWatch::Alarm
        Condition: !Sub Has${F}
        Properties:
          AlarmDescription: Events kept failing. See `watchpost dlq list`.
          Namespace: AWS/SQS
          MetricName: ApproximateNumberOfMessagesVisible
          Dimensions: [{Name: QueueName, Value: {Fn::GetAtt: [!Sub "${F}DeadLetters", QueueName]}}]
          Statistic: Maximum
          ComparisonOperator: GreaterThanThreshold
          Threshold: 0
          Period: 300
          EvaluationPeriods: 1
          TreatMissingData: notBreaching
          AlarmActions: !If [HasAlarmActions, !Split [",", !Ref AlarmActions], []]
          OKActions: !If [HasAlarmActions, !Split [",", !Ref AlarmActions], []]
      ${F}QueueAgeAlarm:
        Type: AWS::CloudWatch::Alarm
        Condition: !Sub Has${F}
        Properties:
          AlarmDescription: Events are waiting too long. See the function's log, and `watchpost doctor`.
          Namespace: AWS/SQS
          MetricName: ApproximateAgeOfOldestMessage
          Dimensions: [{Name: QueueName, Value: {Fn::GetAtt: [!Sub "${F}Queue", QueueName]}}]
          Statistic: Maximum
          ComparisonOperator: GreaterThanThreshold
          Threshold: 900
          Period: 300
          EvaluationPeriods: 1
          TreatMissingData: notBreaching
          AlarmActions: !If [HasAlarmActions, !Split [",", !Ref AlarmActions], []]
          OKActions: !If [HasAlarmActions, !Split [",", !Ref AlarmActions], []]

  Fn::ForEach::ConnectedFunction:
    - F
    - [NamespaceValues, JenkinsLibraries, FluxInstall, ReleaseReport]
    - ${F}ClusterPolicy:
        Type: AWS::IAM::Policy
        Condition: !Sub Has${F}
        Properties:
          PolicyName: cluster
          Roles: [{Ref: !Sub "${F}Role"}]
          PolicyDocument:
            Version: "2012-10-17"
            Statement: [{Effect: Allow, Action: [eks:DescribeCluster], Resource: [!Sub "arn:*:eks:${AWS::Region}:*:cluster/${ClusterName}"]}]
      ${F}AccessEntry:
        Type: AWS::EKS::AccessEntry
        Condition: !Sub Admits${F}
        Properties:
          ClusterName: !Ref ClusterName
          PrincipalArn: {Fn::GetAtt: [!Sub "${F}Role", Arn]}
          KubernetesGroups: [!Join [":", [watchpost, !FindInMap [Functions, !Ref F, Name]]]]

  NodeTaggerTagsPolicy:
    Type: AWS::IAM::Policy
    Condition: HasNodeTagger
    Properties:
      PolicyName: tags
      Roles: [!Ref NodeTaggerRole]
      # As text, since a key holds the cluster's name. Without the test for no keys, a bare DeleteTags would delete every tag.
      PolicyDocument: !Sub
        - |
          {"Version": "2012-10-17", "Statement": [
            {"Effect": "Allow", "Action": ["ec2:DescribeTags"], "Resource": ["*"]},
            {"Effect": "Allow", "Action": ["ec2:CreateTags", "ec2:DeleteTags"], "Resource": ["arn:*:ec2:*:*:instance/*"],
             "Condition": {
               "ForAllValues:StringLike": {"aws:TagKeys": ["${Tags}"]},
               "Null": {"aws:TagKeys": "false", "aws:ResourceTag/kubernetes.io/cluster/${ClusterName}": "false"}}}]}
        - Tags: !Join
            - '", "'
            - !Split
              - ","
              - !If
                - HasTagNames
                - !Ref NodeTaggerTagNames
                - !If [HasLabels, !If [HasAnnotations, !Sub "${NodeTaggerLabels},${NodeTaggerAnnotations}", !Ref NodeTaggerLabels], !Ref NodeTaggerAnnotations]

  JenkinsSecretPolicy:
    Type: AWS::IAM::Policy
    Condition: HasJenkinsSecret
    Properties:
      PolicyName: secret
      Roles: [!Ref JenkinsLibrariesRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: [secretsmanager:GetSecretValue], Resource: [!Ref JenkinsSecretArn]}]

  ForwarderRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument: !If
        - UsesPodIdentity
        - Version: "2012-10-17"
          Statement:
            - Effect: Allow
              Action: [sts:AssumeRole, sts:TagSession]
              Principal: {Service: pods.eks.amazonaws.com}
              Condition:
                StringEquals:
                  aws:RequestTag/eks-cluster-name: !Ref ClusterName
                  aws:RequestTag/kubernetes-namespace: !Ref Namespace
                  aws:RequestTag/kubernetes-service-account: watchpost
        - !Sub |
          {"Version": "2012-10-17", "Statement": [{
            "Effect": "Allow", "Action": "sts:AssumeRoleWithWebIdentity",
            "Principal": {"Federated": "arn:${AWS::Partition}:iam::${AWS::AccountId}:oidc-provider/${OidcProvider}"},
            "Condition": {"StringEquals": {
              "${OidcProvider}:aud": "sts.amazonaws.com", "${OidcProvider}:sub": "system:serviceaccount:${Namespace}:watchpost"}}}]}

  ForwarderIdentity:
    Type: AWS::EKS::PodIdentityAssociation
    Condition: UsesPodIdentity
    Properties:
      ClusterName: !Ref ClusterName
      Namespace: !Ref Namespace
      ServiceAccount: watchpost
      RoleArn: !GetAtt ForwarderRole.Arn

Outputs:
  HelmValues:
    Description: The values for a release called watchpost.
    Value: !Join
      - ""
      - - "{serviceAccount: {annotations: {"
        - !If [UsesPodIdentity, "", !Sub "eks.amazonaws.com/role-arn: '${ForwarderRole.Arn}'"]
        - !Sub "}}, config: {cluster: '${ClusterName}', sinks: {"
        - !If [HasNodeTagger, !Sub "node-tagger: {sqs: {queueUrl: '${NodeTaggerQueue}', heartbeat: 5m}}, ", ""]
        - !If [HasNamespaceValues, !Sub "namespace-values: {sqs: {queueUrl: '${NamespaceValuesQueue}', heartbeat: 5m}}, ", ""]
        - !If [HasJenkinsLibraries, !Sub "jenkins-libraries: {sqs: {queueUrl: '${JenkinsLibrariesQueue}', heartbeat: 5m}}, ", ""]
        - !If [HasFluxInstall, !Sub "flux-install: {sqs: {queueUrl: '${FluxInstallQueue}', heartbeat: 5m}}, ", ""]
        - !If [HasReleaseReport, !Sub "release-report: {sqs: {queueUrl: '${ReleaseReportQueue}', heartbeat: 5m}}, ", ""]
        - "}, functions: {"
        - !If [HasNodeTagger, !Sub "node-tagger: {sink: node-tagger, labels: '${NodeTaggerLabels}', annotations: '${NodeTaggerAnnotations}', ${NodeTaggerSettings}}, ", ""]
        - !If [HasNamespaceValues, !Sub "namespace-values: {sink: namespace-values, ${NamespaceValuesSettings}}, ", ""]
        - !If [HasJenkinsLibraries, !Sub "jenkins-libraries: {sink: jenkins-libraries, ${JenkinsLibrariesSettings}}, ", ""]
        - !If [HasFluxInstall, !Sub "flux-install: {sink: flux-install, ${FluxInstallSettings}}, ", ""]
        - !If [HasReleaseReport, !Sub "release-report: {sink: release-report, ${ReleaseReportSettings}}, ", ""]
        - "}}}"
