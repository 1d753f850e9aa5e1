# A daily test of three kinds of hardware. Each starts on spot in one zone, tries a second zone, and then takes
# on-demand capacity in any zone. A test that fails is run once more, and its pods are removed after an hour.
apiVersion: slicewright.dev/v1alpha1
kind: CronAcceleratorJob
metadata: {name: daily-a3-high}
spec:
  schedule: "0 3 * * *"
  timeZone: America/Los_Angeles
  # A test that has found no hardware by the next night makes way for that night's.
  concurrencyPolicy: Replace
  successfulJobsHistoryLimit: 3
  failedJobsHistoryLimit: 7
  jobTemplate:
    metadata:
      labels: {suite: daily}
    spec:
      accelerator: h100-80gb-8
      nodes: 2
      capacity: Spot
      zones: [us-central1-a]
      fallbacks:
        - zones: [us-central1-b]
        - {capacity: OnDemand, zones: []}
      fallbackAfterSeconds: 900
      image: registry.example.com/ml/hardware-tests:v1
      command: [pytest, tests/nccl]
      retry: {maxFailures: 1, backoffSeconds: 60, maxDisruptions: 5}
      activeDeadlineSeconds: 7200
      ttlSecondsAfterFinished: 3600
---
apiVersion: slicewright.dev/v1alpha1
kind: CronAcceleratorJob
metadata: {name: daily-a3-mega}
spec:
  schedule: "10 3 * * *"
  timeZone: America/Los_Angeles
  # A test that has found no hardware by the next night makes way for that night's.
  concurrencyPolicy: Replace
  successfulJobsHistoryLimit: 3
  failedJobsHistoryLimit: 7
  jobTemplate:
    metadata:
      labels: {suite: daily}
    spec:
      accelerator: h100-mega-80gb-8
      nodes: 2
      capacity: Spot
      zones: [us-central1-a]
      fallbacks:
        - zones: [us-central1-b]
        - {capacity: OnDemand, zones: []}
      fallbackAfterSeconds: 900
      image: registry.example.com/ml/hardware-tests:v1
      command: [pytest, tests/nccl]
      retry: {maxFailures: 1, backoffSeconds: 60, maxDisruptions: 5}
      activeDeadlineSeconds: 7200
      ttlSecondsAfterFinished: 3600
---
apiVersion: slicewright.dev/v1alpha1
kind: CronAcceleratorJob
metadata: {name: daily-v6e}
spec:
  schedule: "20 3 * * *"
  timeZone: America/Los_Angeles
  # A test that has found no hardware by the next night makes way for that night's.
  concurrencyPolicy: Replace
  successfulJobsHistoryLimit: 3
  failedJobsHistoryLimit: 7
  jobTemplate:
    metadata:
      labels: {suite: daily}
    spec:
      accelerator: v6e-16
      capacity: Spot
      zones: [us-central1-a]
      fallbacks:
        - zones: [us-central1-b]
        - {capacity: OnDemand, zones: []}
      fallbackAfterSeconds: 900
      image: registry.example.com/ml/hardware-tests:v1
      command: [pytest, tests/jax]
      retry: {maxFailures: 1, backoffSeconds: 60, maxDisruptions: 5}
      activeDeadlineSeconds: 7200
      ttlSecondsAfterFinished: 3600
