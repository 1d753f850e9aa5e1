# Runs before each Argo CD sync, which goes on only if the job succeeds.
apiVersion: slicewright.dev/v1alpha1
kind: AcceleratorJob
metadata:
  name: smoke-test
  annotations:
    argocd.argoproj.io/hook: PreSync
    argocd.argoproj.io/hook-delete-policy: BeforeHookCreation
spec:
  accelerator: v6e-16
  image: registry.example.com/ml/train:v3
  command: [python, train.py, --steps=10]
  startDeadlineSeconds: 900
  activeDeadlineSeconds: 600
