apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: train-0c18f-1
  namespace: default
  labels: {app.kubernetes.io/managed-by: slicewright, slicewright.dev/job: train, slicewright.dev/job-uid: uid, kueue.x-k8s.io/queue-name: queue}
  annotations: {slicewright.dev/ticket: '{"serial":1,"work":"1db22fb37fad","place":"44136fa355b3","signature":"fead97e1d37f","hardware":"tpu7x
      4x4x8","resolved":{"accelerator":"tpu7x","machineType":"tpu7x-standard-4t","topology":"4x4x8","slices":1,"hostsPerSlice":32,"chipsPerHost":4,"capacity":"OnDemand","queue":"queue","offering":"tpu7x-cubes-ondemand-390b5f"},"pods":32}'}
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
        parallelism: 32
        completions: 32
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
            annotations: {cloud.google.com/gke-tpu-slice-topology: 4x4x8, kueue.x-k8s.io/podset-slice-required-topology: cloud.google.com/gke-tpu-partition-4x4x4-id,
              kueue.x-k8s.io/podset-slice-size: '16', kueue.x-k8s.io/podset-required-topology: cloud.google.com/gce-topology-block}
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
              terminationMessagePolicy: FallbackToLogsOnError
              env:
              - {name: MASTER_ADDR, value: train-0c18f-1-worker-0-0.train-0c18f-1}
              - {name: MASTER_PORT, value: '29500'}
              - {name: NNODES, value: '32'}
              - {name: NPROC_PER_NODE, value: '1'}
              - {name: NUM_SLICES, value: '1'}
              - {name: HOSTS_PER_SLICE, value: '32'}
              - {name: SLICE_INDEX, value: '0'}
              - name: HOST_INDEX
                valueFrom:
                  fieldRef: {fieldPath: 'metadata.annotations[''batch.kubernetes.io/job-completion-index'']'}
              - name: NODE_RANK
                valueFrom:
                  fieldRef: {fieldPath: 'metadata.annotations[''batch.kubernetes.io/job-completion-index'']'}
              - {name: PET_MASTER_ADDR, value: train-0c18f-1-worker-0-0.train-0c18f-1}
              - {name: PET_MASTER_PORT, value: '29500'}
              - {name: PET_NNODES, value: '32'}
              - {name: PET_NPROC_PER_NODE, value: '1'}
              - name: PET_NODE_RANK
                valueFrom:
                  fieldRef: {fieldPath: 'metadata.annotations[''batch.kubernetes.io/job-completion-index'']'}
              - {name: JAX_COORDINATOR_ADDRESS, value: 'train-0c18f-1-worker-0-0.train-0c18f-1:6002'}
            volumes:
            - name: slicewright-shm
              emptyDir: {medium: Memory}
            nodeSelector: {node.kubernetes.io/instance-type: tpu7x-standard-4t, cloud.google.com/gke-tpu-accelerator: tpu7x}
            tolerations:
            - {key: google.com/tpu, operator: Exists, effect: NoSchedule}
            - {key: slicewright.dev/offering, value: tpu7x-cubes-ondemand-390b5f, effect: NoSchedule, operator: Equal}
            affinity:
              nodeAffinity:
                requiredDuringSchedulingIgnoredDuringExecution:
                  nodeSelectorTerms:
                  - matchExpressions:
                    - {key: cloud.google.com/gce-topology-block, operator: Exists}
                    - {key: cloud.google.com/gke-tpu-partition-4x4x4-id, operator: Exists}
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
                    - key: cloud.google.com/gke-tpu-partition-4x4x4-state
                      operator: NotIn
                      values: [INCOMPLETE, UNHEALTHY, UNSET]
  startupPolicy: {startupPolicyOrder: AnyOrder}
  successPolicy: {operator: All}
