# One JAX program on a CPU node drives two v6e slices, and goes on while one of them is missing.
apiVersion: slicewright.dev/v1alpha1
kind: AcceleratorJob
metadata:
  name: pathways
spec:
  accelerator: v6e-16
  slices: 2
  image: us-docker.pkg.dev/acme/ml/jax:v3
  command: [python, train.py]
  pathways:
    scratchLocation: gs://acme-scratch/pathways
    elasticSlices: 1
