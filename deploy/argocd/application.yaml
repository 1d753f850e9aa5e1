# The operator, from your copy of this repository.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: slicewright, namespace: argocd}
spec:
  project: default
  source:
    repoURL: https://git.example.com/platform/slicewright.git
    targetRevision: main
    path: deploy/chart
    helm:
      valuesObject:
        image: {repository: registry.example.com/slicewright}
  destination: {server: https://kubernetes.default.svc, namespace: slicewright-system}
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions: [CreateNamespace=true]
    managedNamespaceMetadata:
      labels: {pod-security.kubernetes.io/enforce: restricted}
---
# A team's jobs and schedules.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: training, namespace: argocd}
spec:
  project: default
  source:
    repoURL: https://git.example.com/ml/jobs.git
    targetRevision: main
    path: jobs
  destination: {server: https://kubernetes.default.svc, namespace: training}
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    # The CRDs come from the other Application.
    syncOptions: [CreateNamespace=true, SkipDryRunOnMissingResource=true]
