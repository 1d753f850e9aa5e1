# Pathways alone, for a notebook or another client. It runs until it is suspended or deleted, or for 8 hours.
apiVersion: slicewright.dev/v1alpha1
kind: AcceleratorJob
metadata:
  name: pathways-headless
spec:
  accelerator: v6e-16
  image: none
  activeDeadlineSeconds: 28800
  pathways:
    headless: true
    scratchLocation: gs://acme-scratch/pathways
