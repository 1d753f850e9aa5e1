image:
  repository: slicewright
  # Default: the chart's appVersion.
  tag: ""
  # sha256:...; wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One leads, and the others stand by.
replicas: 2

# projects/P/locations/L/clusters/C. With it the operator also sees node pools that have no nodes.
gkeCluster: ""
# The namespaces that may use Slicewright's queues, as `kubectl get -l` takes it. Default: all.
namespaceSelector: ""
# Replacements for the images that are added to users' pods, as NAME: IMAGE.
helperImages: {}

log:
  format: json
  level: info
extraArgs: []
env: []

crds:
  # The CRDs are upgraded with the chart, and stay when it is uninstalled.
  install: true
rbac:
  # Lets whoever may view, edit or administer a namespace do the same with its jobs and schedules.
  aggregate: true
  # Lets the operator try a job's pods in a dry run before the job takes hardware. Turn it off if a policy lets only
  # Kubernetes' own controllers create pods.
  dryRunPods: true
serviceAccount:
  annotations: {}

monitoring:
  # The first two need the Prometheus Operator's CRDs.
  serviceMonitor: false
  rules: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  # Labels for those three, by which Prometheus selects them.
  labels: {}

resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 1Gi}
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
# Default: the replicas prefer different nodes.
affinity: {}
