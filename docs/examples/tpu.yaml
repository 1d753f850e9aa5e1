# One 4x4 slice of TPU v6e: 16 chips on 4 hosts.
apiVersion: slicewright.dev/v1alpha1
kind: AcceleratorJob
metadata:
  name: train
spec:
  accelerator: v6e-16
  image: example.com/ml/train:v3
  command: [python, train.py]
