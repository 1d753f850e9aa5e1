# Reads a folder of a bucket, and writes to a ReadWriteMany claim called results, which must exist.
apiVersion: slicewright.dev/v1alpha1
kind: AcceleratorJob
metadata:
  name: shared-storage
spec:
  accelerator: v6e-16
  image: us-docker.pkg.dev/acme/ml/jax:v3
  command: [python, train.py]
  volumes:
    - {name: data, mountPath: /data, bucket: gs://acme-datasets/c4/en, readOnly: true}
    - {name: results, mountPath: /results, claimName: results}
