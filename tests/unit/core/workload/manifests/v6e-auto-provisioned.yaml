apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: train-0c18f-1
  namespace: default
  labels: {app.kubernetes.io/managed-by: slicewright, slicewright.dev/job: train, slicewright.dev/job-uid: uid, kueue.x-k8s.io/queue-name: queue}
  annotations: {slicewright.dev/ticket: '{"serial":1,"work":"c4b4c4c3fb1e","place":"4d79c9da6a94","signature":"01bdf7dbc3a3","hardware":"v6e
      4x8 Spot","resolved":{"accelerator":"tpu-v6e-slice","machineType":"ct6e-standard-4t","topology":"4x8","slices":1,"hostsPerSlice":8,"chipsPerHost":4,"capacity":"Spot","queue":"queue","offering":"v6e-auto-5bda3a"},"pods":8}'}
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
        annotations: {alpha.jobset.sigs.k8s.io/exclusive-topology: cloud.google.com/gke-nodepool}
      spec:
        parallelism: 8
        completions: 8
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
              - {name: NUM_SLICES, value: '1'}
              - {name: HOSTS_PER_SLICE, value: '8'}
              - {name: SLICE_INDEX, value: '0'}
              - name: HOST_INDEX
                valueFrom:
                  fieldRef: {fieldPath: 'metadata.annotations[''batch.kubernetes.io/job-completion-index'']'}
              - name: NODE_RANK
                valueFrom:
                  fieldRef: {fieldPath: 'metadata.annotations[''batch.kubernetes.io/job-completion-index'']'}
              - {name: PET_MASTER_ADDR, value: train-0c18f-1-worker-0-0.train-0c18f-1}
              - {name: PET_MASTER_PORT, value: '29500'}
              - {name: PET_NNODES, value: '8'}
              - {name: PET_NPROC_PER_NODE, value: '1'}
              - name: PET_NODE_RANK
                valueFrom:
                  fieldRef: {fieldPath: 'metadata.annotations[''batch.kubernetes.io/job-completion-index'']'}
              - {name: JAX_COORDINATOR_ADDRESS, value: 'train-0c18f-1-worker-0-0.train-0c18f-1:6002'}
            volumes:
            - name: slicewright-shm
              emptyDir: {medium: Memory}
            nodeSelector: {cloud.google.com/gke-tpu-topology: 4x8, cloud.google.com/gke-tpu-accelerator: tpu-v6e-slice, cloud.google.com/gke-spot: 'true'}
            tolerations:
            - {key: google.com/tpu, operator: Exists, effect: NoSchedule}
            - {key: cloud.google.com/gke-spot, operator: Exists, effect: NoSchedule}
            - {key: cloud.google.com/gke-preemptible, operator: Exists, effect: NoSchedule}
            - {key: cloud.google.com/gke-provisioning, operator: Exists, effect: NoSchedule}
            - {key: slicewright.dev/offering, value: v6e-auto-5bda3a, effect: NoSchedule, operator: Equal}
            affinity:
              nodeAffinity:
                requiredDuringSchedulingIgnoredDuringExecution:
                  nodeSelectorTerms:
                  - matchExpressions:
                    - key: cloud.google.com/gke-nodepool
                      operator: NotIn
                      values: [a, b]
  startupPolicy: {startupPolicyOrder: AnyOrder}
  successPolicy: {operator: All}
