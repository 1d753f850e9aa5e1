# Each of the four hosts keeps its own disk over restarts, and after the job is deleted and applied again.
apiVersion: slicewright.dev/v1alpha1
kind: AcceleratorJob
metadata:
  name: hyperdisk-retain
spec:
  accelerator: v6e-16
  image: us-docker.pkg.dev/acme/ml/jax:v3
  command: [python, train.py, --checkpoints=/checkpoints]
  retry: {maxFailures: 3}
  volumes:
    - name: checkpoints
      mountPath: /checkpoints
      hyperdiskBalanced: {size: 500Gi, retain: true}
