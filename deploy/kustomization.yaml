apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# Apply crds/ first. The CRDs are not listed here, since `kubectl delete -k` would delete them, and with them every job.
resources:
  - manifests/operator.yaml
images:
  # Where you pushed the image.
  - {name: slicewright, newName: slicewright}
