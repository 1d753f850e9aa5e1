apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - chart/files/crds/acceleratorjobs.slicewright.dev.yaml
  - chart/files/crds/cronacceleratorjobs.slicewright.dev.yaml
  - manifests/operator.yaml
images:
  # Where you pushed the image.
  - {name: slicewright, newName: slicewright}
