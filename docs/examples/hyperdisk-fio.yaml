# Measures a Hyperdisk Balanced disk on a v6e host, as a user other than root.
# Use any image that has fio, such as one built from: FROM alpine, RUN apk add fio
apiVersion: slicewright.dev/v1alpha1
kind: AcceleratorJob
metadata:
  name: hyperdisk-fio
spec:
  accelerator: v6e-4
  image: us-docker.pkg.dev/acme/tools/fio:v3
  command: [fio]
  args:
    - --filename=/data/fio
    - --size=10G
    - --direct=1
    - --ioengine=libaio
    - --time_based
    - --runtime=60
    - --name=iops
    - --rw=randwrite
    - --bs=4k
    - --iodepth=256
    - --name=throughput
    - --stonewall
    - --rw=write
    - --bs=1M
    - --iodepth=64
  volumes:
    - name: data
      mountPath: /data
      hyperdiskBalanced: {size: 100Gi, iops: 7000, throughputMiBps: 250}
  podTemplate:
    spec:
      securityContext: {runAsNonRoot: true, runAsUser: 1000, runAsGroup: 1000}
