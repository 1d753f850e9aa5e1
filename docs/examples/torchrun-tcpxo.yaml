# Two A3 Mega hosts, over GPUDirect-TCPXO. A variable that you set wins over Slicewright's.
apiVersion: slicewright.dev/v1alpha1
kind: AcceleratorJob
metadata:
  name: torchrun-tcpxo
spec:
  accelerator: h100-mega-80gb-8
  nodes: 2
  image: us-docker.pkg.dev/acme/ml/torch:v3
  command: [torchrun, train.py]
  env:
    - {name: NCCL_ALGO, value: Tree}
