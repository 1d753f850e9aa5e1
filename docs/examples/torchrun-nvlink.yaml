# Two A4X hosts in one NVLink domain. The image must be built for arm64.
apiVersion: slicewright.dev/v1alpha1
kind: AcceleratorJob
metadata:
  name: torchrun-nvlink
spec:
  accelerator: gb200-4
  nodes: 2
  image: us-docker.pkg.dev/acme/ml/torch:v3-arm64
  command: [torchrun, train.py]
