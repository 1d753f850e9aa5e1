apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: slicewright-hyperdisk-balanced
  labels: {app.kubernetes.io/managed-by: slicewright}
provisioner: pd.csi.storage.gke.io
parameters: {type: hyperdisk-balanced}
volumeBindingMode: WaitForFirstConsumer
reclaimPolicy: Delete
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: slicewright-hyperdisk-balanced-7000iops
  labels: {app.kubernetes.io/managed-by: slicewright}
provisioner: pd.csi.storage.gke.io
parameters: {type: hyperdisk-balanced, provisioned-iops-on-create: '7000'}
volumeBindingMode: WaitForFirstConsumer
reclaimPolicy: Delete
---
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: train-0c18f-1
  namespace: default
  labels: {app.kubernetes.io/managed-by: slicewright, slicewright.dev/job: train, slicewright.dev/job-uid: uid, kueue.x-k8s.io/queue-name: queue}
  annotations: {slicewright.dev/ticket: '{"serial":1,"work":"fa8c98c04bdb","place":"44136fa355b3","signature":"2d70dfd1c088","hardware":"v6e
      4x4","resolved":{"accelerator":"tpu-v6e-slice","machineType":"ct6e-standard-4t","topology":"4x4","slices":1,"hostsPerSlice":4,"chipsPerHost":4,"capacity":"OnDemand","queue":"queue","offering":"v6e-4x4-ondemand-b8d3d5"},"pods":4,"storageClasses":["slicewright-hyperdisk-balanced","slicewright-hyperdisk-balanced-7000iops"]}'}
  ownerReferences:
  - {apiVersion: slicewright.dev/v1alpha1, kind: AcceleratorJob, name: train, uid: uid, controller: true, blockOwnerDeletion: true}
spec:
  suspend: true
  network: {enableDNSHostnames: true, publishNotReadyAddresses: true}
  failurePolicy:
    maxRestarts: 0
    restartStrategy: BlockingRecreate
    rules:
    - name: disruption
      action: RestartJobSetAndIgnoreMaxRestarts
      onJobFailureReasons: [PodFailurePolicy]
  replicatedJobs:
  - name: worker
    replicas: 1
    template:
      metadata:
        labels: {app.kubernetes.io/managed-by: slicewright}
      spec:
        parallelism: 4
        completions: 4
        completionMode: Indexed
        backoffLimit: 0
        podFailurePolicy:
          rules:
          - action: FailJob
            onPodConditions:
            - {type: DisruptionTarget, status: 'True'}
            - {type: TerminatedByKueue, status: 'True'}
        template:
          metadata:
            annotations: {gke-gcsfuse/volumes: 'true', gke-gcsfuse/cpu-limit: '0', gke-gcsfuse/memory-limit: '0', gke-gcsfuse/ephemeral-storage-limit: '0',
              kueue.x-k8s.io/podset-slice-required-topology: cloud.google.com/gke-nodepool, kueue.x-k8s.io/podset-slice-size: '4',
              kueue.x-k8s.io/podset-required-topology: cloud.google.com/gke-nodepool}
            labels: {app.kubernetes.io/managed-by: slicewright, slicewright.dev/job: train, slicewright.dev/job-uid: uid}
          spec:
            restartPolicy: Never
            containers:
            - name: main
              image: example.com/train:v1
              resources:
                requests: {google.com/tpu: '4'}
                limits: {google.com/tpu: '4'}
              volumeMounts:
              - {name: slicewright-shm, mountPath: /dev/shm}
              - {name: data, mountPath: /data}
              - {name: kept, mountPath: /kept}
              - {name: corpus, mountPath: /corpus, readOnly: true}
              terminationMessagePolicy: FallbackToLogsOnError
              env:
              - {name: MASTER_ADDR, value: train-0c18f-1-worker-0-0.train-0c18f-1}
              - {name: MASTER_PORT, value: '29500'}
              - {name: NNODES, value: '4'}
              - {name: NPROC_PER_NODE, value: '1'}
              - {name: NUM_SLICES, value: '1'}
              - {name: HOSTS_PER_SLICE, value: '4'}
              - {name: SLICE_INDEX, value: '0'}
              - name: HOST_INDEX
                valueFrom:
                  fieldRef: {fieldPath: 'metadata.annotations[''batch.kubernetes.io/job-completion-index'']'}
              - name: NODE_RANK
                valueFrom:
                  fieldRef: {fieldPath: 'metadata.annotations[''batch.kubernetes.io/job-completion-index'']'}
              - {name: PET_MASTER_ADDR, value: train-0c18f-1-worker-0-0.train-0c18f-1}
              - {name: PET_MASTER_PORT, value: '29500'}
              - {name: PET_NNODES, value: '4'}
              - {name: PET_NPROC_PER_NODE, value: '1'}
              - name: PET_NODE_RANK
                valueFrom:
                  fieldRef: {fieldPath: 'metadata.annotations[''batch.kubernetes.io/job-completion-index'']'}
              - {name: JAX_COORDINATOR_ADDRESS, value: 'train-0c18f-1-worker-0-0.train-0c18f-1:6002'}
            volumes:
            - name: slicewright-shm
              emptyDir: {medium: Memory}
            - name: data
              ephemeral:
                volumeClaimTemplate:
                  metadata:
                    labels: {app.kubernetes.io/managed-by: slicewright, slicewright.dev/job: train, slicewright.dev/volume: data}
                  spec:
                    accessModes: [ReadWriteOnce]
                    storageClassName: slicewright-hyperdisk-balanced-7000iops
                    resources:
                      requests: {storage: 100Gi}
            - name: kept
              ephemeral:
                volumeClaimTemplate:
                  metadata:
                    labels: {app.kubernetes.io/managed-by: slicewright, slicewright.dev/job: train, slicewright.dev/volume: kept}
                  spec:
                    accessModes: [ReadWriteOnce]
                    storageClassName: slicewright-hyperdisk-balanced
                    resources:
                      requests: {storage: 100Gi}
                    dataSourceRef: {apiGroup: slicewright.dev, kind: AcceleratorJob, name: train}
            - name: corpus
              csi:
                driver: gcsfuse.csi.storage.gke.io
                volumeAttributes: {bucketName: acme, mountOptions: 'implicit-dirs,only-dir=c4'}
                readOnly: true
            securityContext: {fsGroup: 1000, fsGroupChangePolicy: OnRootMismatch}
            nodeSelector: {node.kubernetes.io/instance-type: ct6e-standard-4t, cloud.google.com/gke-tpu-topology: 4x4, cloud.google.com/gke-tpu-accelerator: tpu-v6e-slice}
            tolerations:
            - {key: google.com/tpu, operator: Exists, effect: NoSchedule}
            - {key: slicewright.dev/offering, value: v6e-4x4-ondemand-b8d3d5, effect: NoSchedule, operator: Equal}
            affinity:
              nodeAffinity:
                requiredDuringSchedulingIgnoredDuringExecution:
                  nodeSelectorTerms:
                  - matchExpressions:
                    - key: cloud.google.com/gke-spot
                      operator: NotIn
                      values: ['true']
                    - key: cloud.google.com/gke-preemptible
                      operator: NotIn
                      values: ['true']
                    - key: cloud.google.com/gke-flex-start
                      operator: NotIn
                      values: ['true']
                    - key: cloud.google.com/gke-queued
                      operator: NotIn
                      values: ['true']
                    - key: cloud.google.com/gke-provisioning
                      operator: NotIn
                      values: [flex-start, preemptible, spot]
                    - {key: cloud.google.com/reservation-name, operator: DoesNotExist}
                    - key: topology.kubernetes.io/zone
                      operator: In
                      values: [us-central1-a]
  startupPolicy: {startupPolicyOrder: AnyOrder}
  successPolicy: {operator: All}
