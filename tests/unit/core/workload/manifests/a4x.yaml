apiVersion: resource.nvidia.com/v1beta1
kind: ComputeDomain
metadata:
  name: train-0c18f-nvlink-2
  namespace: default
  labels: {app.kubernetes.io/managed-by: slicewright, slicewright.dev/job: train, slicewright.dev/job-uid: uid}
  ownerReferences:
  - {apiVersion: slicewright.dev/v1alpha1, kind: AcceleratorJob, name: train, uid: uid, controller: true, blockOwnerDeletion: true}
spec:
  numNodes: 2
  channel:
    resourceClaimTemplate: {name: train-0c18f-nvlink-2}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: train-0c18f-rdma-4
  namespace: default
  labels: {app.kubernetes.io/managed-by: slicewright, slicewright.dev/job: train, slicewright.dev/job-uid: uid}
  ownerReferences:
  - {apiVersion: slicewright.dev/v1alpha1, kind: AcceleratorJob, name: train, uid: uid, controller: true, blockOwnerDeletion: true}
spec:
  spec:
    devices:
      requests:
      - name: nics
        exactly: {deviceClassName: mrdma.google.com, allocationMode: ExactCount, count: 4}
---
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: train-0c18f-1
  namespace: default
  labels: {app.kubernetes.io/managed-by: slicewright, slicewright.dev/job: train, slicewright.dev/job-uid: uid, kueue.x-k8s.io/queue-name: queue}
  annotations: {slicewright.dev/ticket: '{"serial":1,"work":"62ececc4628d","place":"44136fa355b3","signature":"77cfa474ab04","hardware":"2
      x gb200-4","resolved":{"accelerator":"nvidia-gb200","machineType":"a4x-highgpu-4g","slices":1,"hostsPerSlice":2,"chipsPerHost":4,"capacity":"OnDemand","queue":"queue","offering":"gb200-a4x-highgpu-4g-ondemand-c70589"},"pods":2}'}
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
            annotations: {kueue.x-k8s.io/podset-required-topology: cloud.google.com/gce-topology-subblock}
            labels: {app.kubernetes.io/managed-by: slicewright, slicewright.dev/job: train, slicewright.dev/job-uid: uid}
          spec:
            restartPolicy: Never
            containers:
            - name: main
              image: example.com/train:v1
              resources:
                requests: {nvidia.com/gpu: '4'}
                limits: {nvidia.com/gpu: '4'}
                claims:
                - {name: nvlink}
                - {name: rdma}
              volumeMounts:
              - {name: slicewright-shm, mountPath: /dev/shm}
              - {name: slicewright-nvidia, mountPath: /usr/local/nvidia}
              - {name: slicewright-gib, mountPath: /usr/local/gib}
              terminationMessagePolicy: FallbackToLogsOnError
              env:
              - {name: MASTER_ADDR, value: train-0c18f-1-worker-0-0.train-0c18f-1}
              - {name: MASTER_PORT, value: '29500'}
              - {name: NNODES, value: '2'}
              - {name: NPROC_PER_NODE, value: '4'}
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
              - {name: PET_NPROC_PER_NODE, value: '4'}
              - name: PET_NODE_RANK
                valueFrom:
                  fieldRef: {fieldPath: 'metadata.annotations[''batch.kubernetes.io/job-completion-index'']'}
              - {name: JAX_COORDINATOR_ADDRESS, value: 'train-0c18f-1-worker-0-0.train-0c18f-1:6002'}
              - {name: LD_LIBRARY_PATH, value: /usr/local/nvidia/lib64}
              - {name: NCCL_CROSS_NIC, value: '0'}
              - {name: NCCL_NET_GDR_LEVEL, value: PIX}
              - {name: NCCL_NET, value: gIB}
              - {name: NCCL_P2P_NET_CHUNKSIZE, value: '131072'}
              - {name: NCCL_NVLS_CHUNKSIZE, value: '524288'}
              - {name: NCCL_IB_ADAPTIVE_ROUTING, value: '1'}
              - {name: NCCL_IB_QPS_PER_CONNECTION, value: '4'}
              - {name: NCCL_IB_TC, value: '52'}
              - {name: NCCL_IB_FIFO_TC, value: '84'}
              - {name: NCCL_TUNER_CONFIG_PATH, value: /usr/local/gib/configs/tuner_config_a4x.txtpb}
            volumes:
            - name: slicewright-shm
              emptyDir: {medium: Memory}
            - name: slicewright-nvidia
              hostPath: {path: /home/kubernetes/bin/nvidia}
            - name: slicewright-gib
              hostPath: {path: /home/kubernetes/bin/gib}
            resourceClaims:
            - {name: nvlink, resourceClaimTemplateName: train-0c18f-nvlink-2}
            - {name: rdma, resourceClaimTemplateName: train-0c18f-rdma-4}
            nodeSelector: {node.kubernetes.io/instance-type: a4x-highgpu-4g, cloud.google.com/gke-accelerator: nvidia-gb200}
            tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            - {key: kubernetes.io/arch, operator: Exists, effect: NoSchedule}
            - {key: slicewright.dev/offering, value: gb200-a4x-highgpu-4g-ondemand-c70589, effect: NoSchedule, operator: Equal}
            affinity:
              nodeAffinity:
                requiredDuringSchedulingIgnoredDuringExecution:
                  nodeSelectorTerms:
                  - matchExpressions:
                    - {key: cloud.google.com/gce-topology-block, operator: Exists}
                    - {key: cloud.google.com/gce-topology-subblock, operator: Exists}
                    - {key: cloud.google.com/gce-topology-host, operator: Exists}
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
                    - {key: cloud.google.com/gke-gpu-partition-size, operator: DoesNotExist}
                    - {key: cloud.google.com/gke-gpu-sharing-strategy, operator: DoesNotExist}
  startupPolicy: {startupPolicyOrder: AnyOrder}
  successPolicy: {operator: All}
