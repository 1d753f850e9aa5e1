apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: train-0c18f-1
  namespace: default
  labels: {app.kubernetes.io/managed-by: slicewright, slicewright.dev/job: train, slicewright.dev/job-uid: uid, kueue.x-k8s.io/queue-name: queue}
  annotations: {slicewright.dev/ticket: '{"serial":1,"work":"463b6510857c","place":"44136fa355b3","signature":"1247c0d96de9","hardware":"2
      x v6e 4x4","resolved":{"accelerator":"tpu-v6e-slice","machineType":"ct6e-standard-4t","topology":"4x4","slices":2,"hostsPerSlice":4,"chipsPerHost":4,"capacity":"OnDemand","queue":"queue","offering":"v6e-4x4-ondemand-eb7e59"},"pods":8}'}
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
    replicas: 2
    template:
      metadata:
        labels: {app.kubernetes.io/managed-by: slicewright}
        annotations: {alpha.jobset.sigs.k8s.io/exclusive-topology: cloud.google.com/gke-nodepool}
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
            annotations: {}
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
              - {name: NNODES, value: '8'}
              - {name: NPROC_PER_NODE, value: '1'}
              - {name: NUM_SLICES, value: '2'}
              - {name: HOSTS_PER_SLICE, value: '4'}
              - name: SLICE_INDEX
                valueFrom:
                  fieldRef: {fieldPath: 'metadata.annotations[''jobset.sigs.k8s.io/job-index'']'}
              - name: HOST_INDEX
                valueFrom:
                  fieldRef: {fieldPath: 'metadata.annotations[''batch.kubernetes.io/job-completion-index'']'}
              - {name: PET_MASTER_ADDR, value: train-0c18f-1-worker-0-0.train-0c18f-1}
              - {name: PET_MASTER_PORT, value: '29500'}
              - {name: PET_NNODES, value: '8'}
              - {name: PET_NPROC_PER_NODE, value: '1'}
              - {name: JAX_COORDINATOR_ADDRESS, value: 'train-0c18f-1-worker-0-0.train-0c18f-1:6002'}
              - {name: PET_RDZV_BACKEND, value: c10d}
              - {name: PET_RDZV_ENDPOINT, value: 'train-0c18f-1-worker-0-0.train-0c18f-1:29500'}
            volumes:
            - name: slicewright-shm
              emptyDir: {medium: Memory}
            nodeSelector: {node.kubernetes.io/instance-type: ct6e-standard-4t, cloud.google.com/gke-tpu-topology: 4x4, cloud.google.com/gke-tpu-accelerator: tpu-v6e-slice}
            tolerations:
            - {key: google.com/tpu, operator: Exists, effect: NoSchedule}
            - {key: slicewright.dev/offering, value: v6e-4x4-ondemand-eb7e59, effect: NoSchedule, operator: Equal}
            affinity:
              nodeAffinity:
                requiredDuringSchedulingIgnoredDuringExecution:
                  nodeSelectorTerms:
                  - matchExpressions:
                    - key: cloud.google.com/gke-nodepool
                      operator: In
                      values: [a, b]
  startupPolicy: {startupPolicyOrder: AnyOrder}
  successPolicy: {operator: All}
