apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: train-0c18f-1
  namespace: default
  labels: {app.kubernetes.io/managed-by: slicewright, slicewright.dev/job: train, slicewright.dev/job-uid: uid, kueue.x-k8s.io/queue-name: queue}
  annotations: {slicewright.dev/ticket: '{"serial":1,"work":"611248895d5a","place":"44136fa355b3","signature":"e3ea02e35a95","hardware":"2
      x h100-80gb-8","resolved":{"accelerator":"nvidia-h100-80gb","machineType":"a3-highgpu-8g","slices":1,"hostsPerSlice":2,"chipsPerHost":8,"capacity":"OnDemand","queue":"queue","offering":"h100-80gb-a3-highgpu-8g-ondemand-7b4db9"},"pods":2}'}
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
            annotations: {networking.gke.io/default-interface: eth0, networking.gke.io/interfaces: '[{"interfaceName":"eth0","network":"default"},{"interfaceName":"eth1","network":"vpc1"},{"interfaceName":"eth2","network":"vpc2"},{"interfaceName":"eth3","network":"vpc3"},{"interfaceName":"eth4","network":"vpc4"}]',
              devices.gke.io/container.tcpx-daemon: '- path: /dev/nvidia0

                - path: /dev/nvidia1

                - path: /dev/nvidia2

                - path: /dev/nvidia3

                - path: /dev/nvidia4

                - path: /dev/nvidia5

                - path: /dev/nvidia6

                - path: /dev/nvidia7

                - path: /dev/nvidiactl

                - path: /dev/nvidia-uvm

                ', kueue.x-k8s.io/podset-unconstrained-topology: 'true'}
            labels: {app.kubernetes.io/managed-by: slicewright, slicewright.dev/job: train, slicewright.dev/job-uid: uid}
          spec:
            restartPolicy: Never
            containers:
            - name: main
              image: example.com/train:v1
              resources:
                requests: {nvidia.com/gpu: '8'}
                limits: {nvidia.com/gpu: '8'}
              volumeMounts:
              - {name: slicewright-shm, mountPath: /dev/shm}
              - {name: slicewright-nvidia, mountPath: /usr/local/nvidia/lib64}
              - {name: slicewright-tcpx-socket, mountPath: /run/tcpx}
              terminationMessagePolicy: FallbackToLogsOnError
              env:
              - {name: MASTER_ADDR, value: train-0c18f-1-worker-0-0.train-0c18f-1}
              - {name: MASTER_PORT, value: '29500'}
              - {name: NNODES, value: '2'}
              - {name: NPROC_PER_NODE, value: '8'}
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
              - {name: PET_NPROC_PER_NODE, value: '8'}
              - name: PET_NODE_RANK
                valueFrom:
                  fieldRef: {fieldPath: 'metadata.annotations[''batch.kubernetes.io/job-completion-index'']'}
              - {name: JAX_COORDINATOR_ADDRESS, value: 'train-0c18f-1-worker-0-0.train-0c18f-1:6002'}
              - {name: LD_LIBRARY_PATH, value: /usr/local/nvidia/lib64}
              - {name: NCCL_CROSS_NIC, value: '0'}
              - {name: NCCL_NET_GDR_LEVEL, value: PIX}
              - {name: NCCL_SOCKET_IFNAME, value: eth0}
              - {name: NCCL_PROTO, value: Simple}
              - {name: NCCL_P2P_NET_CHUNKSIZE, value: '524288'}
              - {name: NCCL_P2P_PCI_CHUNKSIZE, value: '524288'}
              - {name: NCCL_P2P_NVL_CHUNKSIZE, value: '1048576'}
              - {name: NCCL_ALGO, value: Ring}
              - {name: NCCL_BUFFSIZE, value: '4194304'}
              - {name: NCCL_DYNAMIC_CHUNK_SIZE, value: '524288'}
              - {name: NCCL_NSOCKS_PERTHREAD, value: '4'}
              - {name: NCCL_SOCKET_NTHREADS, value: '1'}
              - {name: NCCL_P2P_PXN_LEVEL, value: '0'}
              - {name: NCCL_GPUDIRECTTCPX_SOCKET_IFNAME, value: 'eth1,eth2,eth3,eth4'}
              - {name: NCCL_GPUDIRECTTCPX_CTRL_DEV, value: eth0}
              - {name: NCCL_GPUDIRECTTCPX_UNIX_CLIENT_PREFIX, value: /run/tcpx}
              - {name: NCCL_GPUDIRECTTCPX_PROGRAM_FLOW_STEERING_WAIT_MICROS, value: '500000'}
              - {name: NCCL_GPUDIRECTTCPX_TX_BINDINGS, value: 'eth1:8-21,112-125;eth2:8-21,112-125;eth3:60-73,164-177;eth4:60-73,164-177'}
              - {name: NCCL_GPUDIRECTTCPX_RX_BINDINGS, value: 'eth1:22-35,126-139;eth2:22-35,126-139;eth3:74-87,178-191;eth4:74-87,178-191'}
            volumes:
            - name: slicewright-shm
              emptyDir: {medium: Memory}
            - name: slicewright-nvidia
              hostPath: {path: /home/kubernetes/bin/nvidia/lib64}
            - name: slicewright-tcpx-socket
              emptyDir: {}
            - name: slicewright-sys
              hostPath: {path: /sys}
            - name: slicewright-proc-sys
              hostPath: {path: /proc/sys}
            initContainers:
            - name: tcpx-daemon
              image: us-docker.pkg.dev/gce-ai-infra/gpudirect-tcpx/tcpgpudmarxd-dev:v2.0.12
              restartPolicy: Always
              command: [/tcpgpudmarxd/build/app/tcpgpudmarxd, --gpu_nic_preset, a3vm, --gpu_shmem_type, fd, --uds_path, /run/tcpx,
                --setup_param, --verbose 128 2 0]
              env:
              - {name: LD_LIBRARY_PATH, value: /usr/local/nvidia/lib64}
              securityContext:
                capabilities:
                  add: [NET_ADMIN]
              volumeMounts:
              - {name: slicewright-nvidia, mountPath: /usr/local/nvidia/lib64}
              - {name: slicewright-tcpx-socket, mountPath: /run/tcpx}
              - {name: slicewright-sys, mountPath: /hostsysfs}
              - {name: slicewright-proc-sys, mountPath: /hostprocsysfs}
            nodeSelector: {node.kubernetes.io/instance-type: a3-highgpu-8g, cloud.google.com/gke-accelerator: nvidia-h100-80gb}
            tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            - {key: slicewright.dev/offering, value: h100-80gb-a3-highgpu-8g-ondemand-7b4db9, effect: NoSchedule, operator: Equal}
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
                    - {key: cloud.google.com/gke-gpu-partition-size, operator: DoesNotExist}
                    - {key: cloud.google.com/gke-gpu-sharing-strategy, operator: DoesNotExist}
  startupPolicy: {startupPolicyOrder: AnyOrder}
  successPolicy: {operator: All}
