apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: train-0c18f-1
  namespace: default
  labels: {app.kubernetes.io/managed-by: slicewright, slicewright.dev/job: train, slicewright.dev/job-uid: uid, kueue.x-k8s.io/queue-name: queue}
  annotations: {slicewright.dev/ticket: '{"serial":1,"work":"3219fa3cabd4","place":"44136fa355b3","signature":"038c8c1a6c30","hardware":"2
      x n2-standard-32","resolved":{"machineType":"n2-standard-32","slices":1,"hostsPerSlice":2,"chipsPerHost":30,"capacity":"OnDemand","queue":"queue","offering":"n2-standard-32-ondemand-368689"},"pods":2}'}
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
        parallelism: 2
        completions: 2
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
            annotations: {kueue.x-k8s.io/podset-unconstrained-topology: 'true'}
            labels: {app.kubernetes.io/managed-by: slicewright, slicewright.dev/job: train, slicewright.dev/job-uid: uid}
          spec:
            restartPolicy: Never
            containers:
            - name: main
              image: example.com/train:v1
              resources:
                requests: {cpu: '30'}
                limits: {}
              volumeMounts:
              - {name: slicewright-shm, mountPath: /dev/shm}
              terminationMessagePolicy: FallbackToLogsOnError
              env:
              - {name: MASTER_ADDR, value: train-0c18f-1-worker-0-0.train-0c18f-1}
              - {name: MASTER_PORT, value: '29500'}
              - {name: NNODES, value: '2'}
              - {name: NPROC_PER_NODE, value: '1'}
              - {name: NUM_SLICES, value: '1'}
              - {name: HOSTS_PER_SLICE, value: '2'}
              - {name: SLICE_INDEX, value: '0'}
              - name: HOST_INDEX
                valueFrom:
                  fieldRef: {fieldPath: 'metadata.annotations[''batch.kubernetes.io/job-completion-index'']'}
              - name: NODE_RANK
                valueFrom:
                  fieldRef: {fieldPath: 'metadata.annotations[''batch.kubernetes.io/job-completion-index'']'}
              - {name: PET_MASTER_ADDR, value: train-0c18f-1-worker-0-0.train-0c18f-1}
              - {name: PET_MASTER_PORT, value: '29500'}
              - {name: PET_NNODES, value: '2'}
              - {name: PET_NPROC_PER_NODE, value: '1'}
              - name: PET_NODE_RANK
                valueFrom:
                  fieldRef: {fieldPath: 'metadata.annotations[''batch.kubernetes.io/job-completion-index'']'}
              - {name: JAX_COORDINATOR_ADDRESS, value: 'train-0c18f-1-worker-0-0.train-0c18f-1:6002'}
            volumes:
            - name: slicewright-shm
              emptyDir: {medium: Memory}
            nodeSelector: {node.kubernetes.io/instance-type: n2-standard-32}
            tolerations:
            - {key: slicewright.dev/offering, value: n2-standard-32-ondemand-368689, effect: NoSchedule, operator: Equal}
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
                    - {key: cloud.google.com/gke-accelerator, operator: DoesNotExist}
  startupPolicy: {startupPolicyOrder: AnyOrder}
  successPolicy: {operator: All}
