# Two slices, each in a node pool of its own, restarted up to twice if the program exits with 42.
apiVersion: slicewright.dev/v1alpha1
kind: AcceleratorJob
metadata:
  name: two-slices
spec:
  accelerator: v6e
  topology: 4x4
  slices: 2
  image: example.com/ml/train:v3
  command: [python, train.py]
  retry:
    maxFailures: 2
    onExitCodes: [42]
