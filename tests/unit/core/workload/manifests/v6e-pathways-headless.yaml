apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: train-0c18f-1
  namespace: default
  labels: {app.kubernetes.io/managed-by: slicewright, slicewright.dev/job: train, slicewright.dev/job-uid: uid, kueue.x-k8s.io/queue-name: queue}
  annotations: {slicewright.dev/ticket: '{"serial":1,"work":"29a139949fff","place":"44136fa355b3","signature":"44798867d6a0","hardware":"v6e
      4x4","resolved":{"accelerator":"tpu-v6e-slice","machineType":"ct6e-standard-4t","topology":"4x4","slices":1,"hostsPerSlice":4,"chipsPerHost":4,"capacity":"OnDemand","queue":"queue","offering":"v6e-4x4-ondemand-b8d3d5"},"pods":5,"elastic":true}'}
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
  - name: pathways-head
    replicas: 1
    template:
      metadata:
        labels: {app.kubernetes.io/managed-by: slicewright}
      spec:
        parallelism: 1
        completions: 1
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
            labels: {app.kubernetes.io/managed-by: slicewright, slicewright.dev/job: train, slicewright.dev/job-uid: uid}
          spec:
            restartPolicy: Never
            containers:
            - name: pathways-proxy
              image: us-docker.pkg.dev/cloud-tpu-v2-images/pathways/proxy_server:latest
              args: [--server_port=29000, '--gcs_scratch_location=gs://acme/tmp', '--resource_manager_address=train-0c18f-1-pathways-head-0-0.train-0c18f-1:29001']
              ports:
              - {containerPort: 29000}
              terminationMessagePolicy: FallbackToLogsOnError
              env:
              - {name: PATHWAYS_HEAD, value: train-0c18f-1-pathways-head-0-0.train-0c18f-1}
              resources:
                requests: {cpu: '4', memory: 16G}
                limits: {memory: 100G}
            - name: pathways-rm
              image: us-docker.pkg.dev/cloud-tpu-v2-images/pathways/server:latest
              args: [--server_port=29001, '--gcs_scratch_location=gs://acme/tmp', --node_type=resource_manager, --instance_count=1,
                '--instance_type=tpuv6e:4x4']
              ports:
              - {containerPort: 29001}
              - {containerPort: 29002}
              terminationMessagePolicy: FallbackToLogsOnError
              env:
              - {name: HOST_ADDRESS, value: train-0c18f-1-pathways-head-0-0.train-0c18f-1}
              - {name: JOBSET_NAME, value: train-0c18f-1}
              - {name: REPLICATED_JOB_NAME, value: pathways-head}
              - {name: TPU_SKIP_MDS_QUERY, value: 'true'}
              resources:
                requests: {cpu: '2', memory: 8G}
                limits: {memory: 32G}
            volumes:
            - name: slicewright-shm
              emptyDir: {medium: Memory}
            affinity:
              nodeAffinity:
                requiredDuringSchedulingIgnoredDuringExecution:
                  nodeSelectorTerms:
                  - matchExpressions:
                    - {key: cloud.google.com/gke-tpu-accelerator, operator: DoesNotExist}
                    - {key: cloud.google.com/gke-accelerator, operator: DoesNotExist}
            tolerations:
            - {key: slicewright.dev/offering, value: helpers, effect: NoSchedule}
  - name: worker
    replicas: 1
    template:
      metadata:
        labels: {app.kubernetes.io/managed-by: slicewright}
      spec:
        parallelism: 4
        completions: 4
        completionMode: Indexed
        backoffLimit: 16
        template:
          metadata:
            annotations: {kueue.x-k8s.io/podset-slice-required-topology: cloud.google.com/gke-nodepool, kueue.x-k8s.io/podset-slice-size: '4',
              kueue.x-k8s.io/podset-required-topology: cloud.google.com/gke-nodepool}
            labels: {app.kubernetes.io/managed-by: slicewright, slicewright.dev/job: train, slicewright.dev/job-uid: uid}
          spec:
            restartPolicy: OnFailure
            containers:
            - name: pathways-worker
              image: us-docker.pkg.dev/cloud-tpu-v2-images/pathways/server:latest
              args: [--server_port=29005, '--gcs_scratch_location=gs://acme/tmp', '--resource_manager_address=train-0c18f-1-pathways-head-0-0.train-0c18f-1:29001']
              ports:
              - {containerPort: 29005}
              - {containerPort: 29006}
              - {containerPort: 8471}
              - {containerPort: 8080}
              terminationMessagePolicy: FallbackToLogsOnError
              env:
              - {name: PATHWAYS_HEAD, value: train-0c18f-1-pathways-head-0-0.train-0c18f-1}
              - {name: JOBSET_NAME, value: train-0c18f-1}
              - {name: REPLICATED_JOB_NAME, value: worker}
              - {name: XCLOUD_ENVIRONMENT, value: GCP}
              - {name: MEGASCALE_COORDINATOR_ADDRESS, value: train-0c18f-1-pathways-head-0-0.train-0c18f-1}
              - {name: MEGASCALE_NUM_SLICES, value: '1'}
              - name: MEGASCALE_SLICE_ID
                valueFrom:
                  fieldRef: {fieldPath: 'metadata.annotations[''jobset.sigs.k8s.io/job-index'']'}
              - {name: MEGASCALE_GRPC_ENABLE_XOR_TRACER, value: 'false'}
              resources:
                requests: {google.com/tpu: '4'}
                limits: {google.com/tpu: '4'}
              volumeMounts:
              - {name: slicewright-shm, mountPath: /dev/shm}
              - {name: slicewright-tmp, mountPath: /tmp}
            volumes:
            - name: slicewright-shm
              emptyDir: {medium: Memory}
            - name: slicewright-tmp
              emptyDir: {}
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
  startupPolicy: {startupPolicyOrder: InOrder}
  successPolicy: {operator: All}
