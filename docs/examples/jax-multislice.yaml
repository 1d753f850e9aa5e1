# JAX on two v6e slices. jax.distributed.initialize() takes no arguments on TPUs.
apiVersion: slicewright.dev/v1alpha1
kind: AcceleratorJob
metadata:
  name: jax-multislice
spec:
  accelerator: v6e-16
  slices: 2
  image: us-docker.pkg.dev/acme/ml/jax:v3
  command: [python, train.py]
