# The operator, from a GitRepository that holds your copy of this repository.
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: slicewright, namespace: flux-system}
spec:
  interval: 1h
  releaseName: slicewright
  targetNamespace: slicewright-system
  install: {createNamespace: true}
  chart:
    spec:
      chart: deploy/chart
      sourceRef: {kind: GitRepository, name: slicewright}
  values:
    image: {repository: registry.example.com/slicewright}
---
# A team's jobs and schedules.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: training, namespace: flux-system}
spec:
  interval: 10m
  sourceRef: {kind: GitRepository, name: jobs}
  path: jobs
  targetNamespace: training
  prune: true
  # A job is ready only when it has succeeded, so wait for just those that gate something.
  timeout: 30m
  healthChecks:
    - {apiVersion: slicewright.dev/v1alpha1, kind: AcceleratorJob, name: smoke-test, namespace: training}
