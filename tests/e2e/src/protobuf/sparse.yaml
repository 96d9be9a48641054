# An object of each kind that a new cluster lacks, with as little as the server takes, and with zeros and empty lists.
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Pod, metadata: {name: a},
     spec: {containers: [{name: a, image: a, env: [{name: A}, {name: B, value: ""}], ports: [{containerPort: 80}], resources: {limits: {cpu: 0.5, memory: 1024Mi}}, livenessProbe: {httpGet: {port: http}}, readinessProbe: {tcpSocket: {port: 80}}, startupProbe: {grpc: {port: 80}}, securityContext: {runAsUser: 0, privileged: false}}], volumes: [{name: a, emptyDir: {}}, {name: b, projected: {}}], affinity: {podAffinity: {}}, tolerations: [{operator: Exists}], terminationGracePeriodSeconds: 0, priority: 0, securityContext: {supplementalGroups: [0, 7]}}}
  - {apiVersion: v1, kind: PodTemplate, metadata: {name: a},
     template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}
  - {apiVersion: v1, kind: ReplicationController, metadata: {name: a},
     spec: {replicas: 0, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: a},
     data: {empty: "", odd: "<é>\"\n\u2028"}, binaryData: {none: "", some: /w==}}
  - {apiVersion: v1, kind: Secret, metadata: {name: a},
     data: {none: "", some: /w==}, immutable: false}
  - {apiVersion: v1, kind: Service, metadata: {name: a},
     spec: {ports: [{port: 80}]}}
  - {apiVersion: v1, kind: Endpoints, metadata: {name: a},
     subsets: [{addresses: [{ip: 192.0.2.1}]}]}
  - {apiVersion: v1, kind: ServiceAccount, metadata: {name: a},
     automountServiceAccountToken: false}
  - {apiVersion: v1, kind: Node, metadata: {name: a},
     spec: {taints: [{key: a, effect: NoSchedule}]}}
  - {apiVersion: v1, kind: PersistentVolume, metadata: {name: a},
     spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], csi: {driver: a.example.org, volumeHandle: a}}}
  - {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: a},
     spec: {accessModes: [ReadWriteOnce], storageClassName: "", resources: {requests: {storage: 1Gi}}}}
  - {apiVersion: v1, kind: ResourceQuota, metadata: {name: a},
     spec: {hard: {count/leases.coordination.k8s.io: 100, services.nodeports: 0}}}
  - {apiVersion: v1, kind: LimitRange, metadata: {name: a},
     spec: {limits: []}}
  - {apiVersion: v1, kind: Event, metadata: {name: a},
     involvedObject: {namespace: default}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: a},
     spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}}
  - {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: a},
     spec: {replicas: 0, selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}}
  - {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: a},
     spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}}
  - {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: a},
     spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}, volumeClaimTemplates: [{metadata: {name: a}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}}
  - {apiVersion: apps/v1, kind: ControllerRevision, metadata: {name: a},
     revision: 0, data: {a: [1.5, null, "<"]}}
  - {apiVersion: batch/v1, kind: Job, metadata: {name: a},
     spec: {template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}], restartPolicy: Never}}}}
  - {apiVersion: batch/v1, kind: CronJob, metadata: {name: a},
     spec: {schedule: "@daily", jobTemplate: {spec: {template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}], restartPolicy: Never}}}}}}
  - {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: a},
     spec: {maxReplicas: 1, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}}}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: a},
     spec: {minAvailable: 0, selector: {}}}
  - {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: a},
     spec: {podSelector: {}, ingress: [{}], egress: []}}
  - {apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: a},
     spec: {rules: [{}]}}
  - {apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: a},
     spec: {controller: example.org/a}}
  - {apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: a},
     addressType: IPv4, endpoints: [], ports: []}
  - {apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: a},
     spec: {renewTime: "1970-01-01T00:00:00.000001Z"}}
  - {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: a},
     rules: []}
  - {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: a},
     roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: a}}
  - {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: a},
     value: -1}
  - {apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: a},
     handler: a, overhead: {}}
  - {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: a},
     provisioner: a.example.org}
  - {apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: a},
     spec: {}}
  - {apiVersion: storage.k8s.io/v1, kind: CSINode, metadata: {name: a},
     spec: {drivers: []}}
  - {apiVersion: storage.k8s.io/v1, kind: CSIStorageCapacity, metadata: {name: a},
     storageClassName: a}
  - {apiVersion: storage.k8s.io/v1, kind: VolumeAttachment, metadata: {name: a},
     spec: {attacher: a.example.org, nodeName: a, source: {persistentVolumeName: a}}}
  - {apiVersion: storage.k8s.io/v1, kind: VolumeAttributesClass, metadata: {name: a},
     driverName: a.example.org, parameters: {a: b}}
  - {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: a},
     webhooks: [{name: a.example.org, clientConfig: {url: "https://127.0.0.1:9"}, sideEffects: None, admissionReviewVersions: [v1]}]}
  - {apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: a},
     webhooks: []}
  - {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: a},
     spec: {validations: [{expression: "true"}], matchConstraints: {resourceRules: [{apiGroups: [a], apiVersions: [v1], operations: [CREATE], resources: [a]}]}}}
  - {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: a},
     spec: {policyName: a, validationActions: [Audit]}}
  - {apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: a},
     spec: {}}
  - {apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: a},
     spec: {devices: {requests: []}}}
  - {apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: a},
     spec: {spec: {}}}
  - {apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: a},
     spec: {driver: a.example.org, allNodes: true, pool: {name: a, generation: 0, resourceSliceCount: 1}}}
