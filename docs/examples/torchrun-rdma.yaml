# Two A3 Ultra hosts, over RDMA. For A4, write b200-8.
apiVersion: slicewright.dev/v1alpha1
kind: AcceleratorJob
metadata:
  name: torchrun-rdma
spec:
  accelerator: h200-141gb-8
  nodes: 2
  image: us-docker.pkg.dev/acme/ml/torch:v3
  command: [torchrun, train.py]
