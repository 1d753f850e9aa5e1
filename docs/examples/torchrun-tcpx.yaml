# torchrun with no flags on two A3 High hosts, over GPUDirect-TCPX.
apiVersion: slicewright.dev/v1alpha1
kind: AcceleratorJob
metadata:
  name: torchrun-tcpx
spec:
  accelerator: h100-80gb-8
  nodes: 2
  image: us-docker.pkg.dev/acme/ml/torch:v3
  command: [torchrun, train.py]
