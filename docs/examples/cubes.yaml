# Two tpu7x cubes, joined into one slice of 32 hosts.
apiVersion: slicewright.dev/v1alpha1
kind: AcceleratorJob
metadata:
  name: cubes
spec:
  accelerator: tpu7x-4x4x8
  image: example.com/ml/train:v3
  command: [python, train.py]
