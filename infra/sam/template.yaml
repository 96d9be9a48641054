AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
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

Conditions:
  HasNodeTagger: !Equals [!Ref EnableNodeTagger, "true"]
  HasNamespaceValues: !Equals [!Ref EnableNamespaceValues, "true"]
  HasJenkinsLibraries: !Equals [!Ref EnableJenkinsLibraries, "true"]
  HasFluxInstall: !Equals [!Ref EnableFluxInstall, "true"]
  HasReleaseReport: !Equals [!Ref EnableReleaseReport, "true"]
  HasLabels: !Not [!Equals [!Ref NodeTaggerLabels, ""]]
  HasAnnotations: !Not [!Equals [!Ref NodeTaggerAnnotations, ""]]
  HasTagNames: !Not [!Equals [!Ref NodeTaggerTagNames, ""]]
  HasJenkinsSecret: !And [!Condition HasJenkinsLibraries, !Not [!Equals [!Ref JenkinsSecretArn, ""]]]
  InVpc: !Not [!Equals [!Ref SubnetIds, ""]]
  UsesPodIdentity: !Equals [!Ref OidcProvider, ""]

# Without ReportBatchItemFailures on each mapping, Lambda would delete the messages that failed.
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
      FunctionName: !Sub ${AWS::StackName}-node-tagger
      Role: !GetAtt NodeTaggerParts.Outputs.RoleArn
      Environment:
        Variables:
          WATCHPOST_CONFIG_YAML: !Sub |
            sinks: {node-tagger: {sqs: {queueUrl: '${NodeTaggerParts.Outputs.QueueUrl}', heartbeat: 5m}}}
            functions: {node-tagger: {sink: node-tagger, labels: '${NodeTaggerLabels}', annotations: '${NodeTaggerAnnotations}', ${NodeTaggerSettings}}}
            clusters: {'${ClusterName}': {}}
      Events:
        Queue:
          Type: SQS
          Properties:
            Queue: !GetAtt NodeTaggerParts.Outputs.QueueArn
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: !Ref MaxConcurrency}

  NodeTaggerParts:
    Type: AWS::Serverless::Application
    Condition: HasNodeTagger
    Properties:
      Location: parts.yaml
      Parameters:
        Function: node-tagger
        Stack: !Ref AWS::StackName
        ClusterName: !Ref ClusterName
        ForwarderRole: !Ref ForwarderRole
        AlarmActions: !Ref AlarmActions

  NamespaceValues:
    Type: AWS::Serverless::Function
    Condition: HasNamespaceValues
    Metadata: {BuildMethod: makefile}
    Properties:
      CodeUri: .
      FunctionName: !Sub ${AWS::StackName}-namespace-values
      Role: !GetAtt NamespaceValuesParts.Outputs.RoleArn
      VpcConfig: !If [InVpc, {SubnetIds: !Split [",", !Ref SubnetIds], SecurityGroupIds: !Split [",", !Ref SecurityGroupIds]}, !Ref AWS::NoValue]
      Environment:
        Variables:
          WATCHPOST_CONFIG_YAML: !Sub |
            sinks: {namespace-values: {sqs: {queueUrl: '${NamespaceValuesParts.Outputs.QueueUrl}', heartbeat: 5m}}}
            functions: {namespace-values: {sink: namespace-values, ${NamespaceValuesSettings}}}
            clusters: {'${ClusterName}': {aws: {region: ${AWS::Region}}, api: {eks: {name: '${ClusterName}'}}}}
      Events:
        Queue:
          Type: SQS
          Properties:
            Queue: !GetAtt NamespaceValuesParts.Outputs.QueueArn
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: !Ref MaxConcurrency}

  NamespaceValuesParts:
    Type: AWS::Serverless::Application
    Condition: HasNamespaceValues
    Properties:
      Location: parts.yaml
      Parameters:
        Function: namespace-values
        Stack: !Ref AWS::StackName
        ClusterName: !Ref ClusterName
        ForwarderRole: !Ref ForwarderRole
        AlarmActions: !Ref AlarmActions
        AccessEntries: !Ref AccessEntries
        SubnetIds: !Ref SubnetIds

  JenkinsLibraries:
    Type: AWS::Serverless::Function
    Condition: HasJenkinsLibraries
    Metadata: {BuildMethod: makefile}
    Properties:
      CodeUri: .
      FunctionName: !Sub ${AWS::StackName}-jenkins-libraries
      Role: !GetAtt JenkinsLibrariesParts.Outputs.RoleArn
      VpcConfig: !If [InVpc, {SubnetIds: !Split [",", !Ref SubnetIds], SecurityGroupIds: !Split [",", !Ref SecurityGroupIds]}, !Ref AWS::NoValue]
      Environment:
        Variables:
          WATCHPOST_CONFIG_YAML: !Sub |
            sinks: {jenkins-libraries: {sqs: {queueUrl: '${JenkinsLibrariesParts.Outputs.QueueUrl}', heartbeat: 5m}}}
            functions: {jenkins-libraries: {sink: jenkins-libraries, ${JenkinsLibrariesSettings}}}
            clusters: {'${ClusterName}': {aws: {region: ${AWS::Region}}, api: {eks: {name: '${ClusterName}'}}}}
      Events:
        Queue:
          Type: SQS
          Properties:
            Queue: !GetAtt JenkinsLibrariesParts.Outputs.QueueArn
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: !Ref MaxConcurrency}

  JenkinsLibrariesParts:
    Type: AWS::Serverless::Application
    Condition: HasJenkinsLibraries
    Properties:
      Location: parts.yaml
      Parameters:
        Function: jenkins-libraries
        Stack: !Ref AWS::StackName
        ClusterName: !Ref ClusterName
        ForwarderRole: !Ref ForwarderRole
        AlarmActions: !Ref AlarmActions
        AccessEntries: !Ref AccessEntries
        SubnetIds: !Ref SubnetIds

  FluxInstall:
    Type: AWS::Serverless::Function
    Condition: HasFluxInstall
    Metadata: {BuildMethod: makefile}
    Properties:
      CodeUri: .
      FunctionName: !Sub ${AWS::StackName}-flux-install
      Role: !GetAtt FluxInstallParts.Outputs.RoleArn
      VpcConfig: !If [InVpc, {SubnetIds: !Split [",", !Ref SubnetIds], SecurityGroupIds: !Split [",", !Ref SecurityGroupIds]}, !Ref AWS::NoValue]
      Environment:
        Variables:
          WATCHPOST_CONFIG_YAML: !Sub |
            sinks: {flux-install: {sqs: {queueUrl: '${FluxInstallParts.Outputs.QueueUrl}', heartbeat: 5m}}}
            functions: {flux-install: {sink: flux-install, ${FluxInstallSettings}}}
            clusters: {'${ClusterName}': {aws: {region: ${AWS::Region}}, api: {eks: {name: '${ClusterName}'}}}}
      Events:
        Queue:
          Type: SQS
          Properties:
            Queue: !GetAtt FluxInstallParts.Outputs.QueueArn
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: !Ref MaxConcurrency}

  FluxInstallParts:
    Type: AWS::Serverless::Application
    Condition: HasFluxInstall
    Properties:
      Location: parts.yaml
      Parameters:
        Function: flux-install
        Stack: !Ref AWS::StackName
        ClusterName: !Ref ClusterName
        ForwarderRole: !Ref ForwarderRole
        AlarmActions: !Ref AlarmActions
        AccessEntries: !Ref AccessEntries
        SubnetIds: !Ref SubnetIds

  ReleaseReport:
    Type: AWS::Serverless::Function
    Condition: HasReleaseReport
    Metadata: {BuildMethod: makefile}
    Properties:
      CodeUri: .
      FunctionName: !Sub ${AWS::StackName}-release-report
      Role: !GetAtt ReleaseReportParts.Outputs.RoleArn
      VpcConfig: !If [InVpc, {SubnetIds: !Split [",", !Ref SubnetIds], SecurityGroupIds: !Split [",", !Ref SecurityGroupIds]}, !Ref AWS::NoValue]
      Environment:
        Variables:
          WATCHPOST_CONFIG_YAML: !Sub |
            sinks: {release-report: {sqs: {queueUrl: '${ReleaseReportParts.Outputs.QueueUrl}', heartbeat: 5m}}}
            functions: {release-report: {sink: release-report, ${ReleaseReportSettings}}}
            clusters: {'${ClusterName}': {aws: {region: ${AWS::Region}}, api: {eks: {name: '${ClusterName}'}}}}
      Events:
        Queue:
          Type: SQS
          Properties:
            Queue: !GetAtt ReleaseReportParts.Outputs.QueueArn
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: !Ref MaxConcurrency}

  ReleaseReportParts:
    Type: AWS::Serverless::Application
    Condition: HasReleaseReport
    Properties:
      Location: parts.yaml
      Parameters:
        Function: release-report
        Stack: !Ref AWS::StackName
        ClusterName: !Ref ClusterName
        ForwarderRole: !Ref ForwarderRole
        AlarmActions: !Ref AlarmActions
        AccessEntries: !Ref AccessEntries
        SubnetIds: !Ref SubnetIds

  NodeTaggerTagsPolicy:
    Type: AWS::IAM::Policy
    Condition: HasNodeTagger
    Properties:
      PolicyName: tags
      Roles: [!GetAtt NodeTaggerParts.Outputs.RoleName]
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
      Roles: [!GetAtt JenkinsLibrariesParts.Outputs.RoleName]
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
        - !If [HasNodeTagger, !Sub "node-tagger: {sqs: {queueUrl: '${NodeTaggerParts.Outputs.QueueUrl}', heartbeat: 5m}}, ", ""]
        - !If [HasNamespaceValues, !Sub "namespace-values: {sqs: {queueUrl: '${NamespaceValuesParts.Outputs.QueueUrl}', heartbeat: 5m}}, ", ""]
        - !If [HasJenkinsLibraries, !Sub "jenkins-libraries: {sqs: {queueUrl: '${JenkinsLibrariesParts.Outputs.QueueUrl}', heartbeat: 5m}}, ", ""]
        - !If [HasFluxInstall, !Sub "flux-install: {sqs: {queueUrl: '${FluxInstallParts.Outputs.QueueUrl}', heartbeat: 5m}}, ", ""]
        - !If [HasReleaseReport, !Sub "release-report: {sqs: {queueUrl: '${ReleaseReportParts.Outputs.QueueUrl}', heartbeat: 5m}}, ", ""]
        - "}, functions: {"
        - !If [HasNodeTagger, !Sub "node-tagger: {sink: node-tagger, labels: '${NodeTaggerLabels}', annotations: '${NodeTaggerAnnotations}', ${NodeTaggerSettings}}, ", ""]
        - !If [HasNamespaceValues, !Sub "namespace-values: {sink: namespace-values, ${NamespaceValuesSettings}}, ", ""]
        - !If [HasJenkinsLibraries, !Sub "jenkins-libraries: {sink: jenkins-libraries, ${JenkinsLibrariesSettings}}, ", ""]
        - !If [HasFluxInstall, !Sub "flux-install: {sink: flux-install, ${FluxInstallSettings}}, ", ""]
        - !If [HasReleaseReport, !Sub "release-report: {sink: release-report, ${ReleaseReportSettings}}, ", ""]
        - "}}}"
