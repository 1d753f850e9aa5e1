# Two GPUs of an A3 High host. After five minutes without them: spot, then A3 Mega, and round again.
apiVersion: slicewright.dev/v1alpha1
kind: AcceleratorJob
metadata:
  name: finetune
spec:
  accelerator: h100-80gb-2
  capacity: OnDemand
  fallbackAfterSeconds: 300
  fallbacks:
    - capacity: Spot
    - accelerator: h100-mega-80gb
      gpusPerNode: 2
  image: example.com/ml/finetune:v1
  command: [python, finetune.py]
