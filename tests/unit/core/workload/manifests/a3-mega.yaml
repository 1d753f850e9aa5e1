apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: train-0c18f-1
  namespace: default
  labels: {app.kubernetes.io/managed-by: slicewright, slicewright.dev/job: train, slicewright.dev/job-uid: uid, kueue.x-k8s.io/queue-name: queue}
  annotations: {slicewright.dev/ticket: '{"serial":1,"work":"d52b8e945e26","place":"44136fa355b3","signature":"faab57a96c6c","hardware":"2
      x h100-mega-80gb-8","resolved":{"accelerator":"nvidia-h100-mega-80gb","machineType":"a3-megagpu-8g","slices":1,"hostsPerSlice":2,"chipsPerHost":8,"capacity":"OnDemand","queue":"queue","offering":"h100-mega-80gb-a3-megagpu-8g-ondemand-ff6df1"},"pods":2}'}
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
            annotations: {networking.gke.io/default-interface: eth0, networking.gke.io/interfaces: '[{"interfaceName":"eth0","network":"default"},{"interfaceName":"eth1","network":"vpc1"},{"interfaceName":"eth2","network":"vpc2"},{"interfaceName":"eth3","network":"vpc3"},{"interfaceName":"eth4","network":"vpc4"},{"interfaceName":"eth5","network":"vpc5"},{"interfaceName":"eth6","network":"vpc6"},{"interfaceName":"eth7","network":"vpc7"},{"interfaceName":"eth8","network":"vpc8"}]',
              devices.gke.io/container.tcpxo-daemon: '- path: /dev/nvidia0

                - path: /dev/nvidia1

                - path: /dev/nvidia2

                - path: /dev/nvidia3

                - path: /dev/nvidia4

                - path: /dev/nvidia5

                - path: /dev/nvidia6

                - path: /dev/nvidia7

                - path: /dev/nvidiactl

                - path: /dev/nvidia-uvm

                - path: /dev/dmabuf_import_helper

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
              - {name: slicewright-nvidia, mountPath: /usr/local/nvidia}
              - {name: slicewright-aperture-devices, mountPath: /dev/aperture_devices}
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
              - {name: NCCL_LIB_DIR, value: /usr/local/nvidia/lib64}
              - {name: NCCL_ALGO, value: 'Ring,Tree'}
              - {name: NCCL_BUFFSIZE, value: '8388608'}
              - {name: NCCL_MIN_NCHANNELS, value: '4'}
              - {name: NCCL_FASTRAK_IFNAME, value: 'eth1,eth2,eth3,eth4,eth5,eth6,eth7,eth8'}
              - {name: NCCL_FASTRAK_CTRL_DEV, value: eth0}
              - {name: NCCL_FASTRAK_NUM_FLOWS, value: '2'}
              - {name: NCCL_FASTRAK_USE_SNAP, value: '1'}
              - {name: NCCL_FASTRAK_USE_LLCM, value: '1'}
              - {name: NCCL_FASTRAK_LLCM_DEVICE_DIRECTORY, value: /dev/aperture_devices}
              - {name: NCCL_FASTRAK_ENABLE_CONTROL_CHANNEL, value: '0'}
              - {name: NCCL_FASTRAK_ENABLE_HOTPATH_LOGGING, value: '0'}
              - {name: NCCL_FASTRAK_PLUGIN_ACCEPT_TIMEOUT_MS, value: '600000'}
              - {name: NCCL_TUNER_PLUGIN, value: libnccl-tuner.so}
              - {name: NCCL_TUNER_CONFIG_PATH, value: /usr/local/nvidia/lib64/a3plus_tuner_config.textproto}
              - {name: NCCL_SHIMNET_GUEST_CONFIG_CHECKER_CONFIG_FILE, value: /usr/local/nvidia/lib64/a3plus_guest_config.textproto}
            volumes:
            - name: slicewright-shm
              emptyDir: {medium: Memory}
            - name: slicewright-nvidia
              hostPath: {path: /home/kubernetes/bin/nvidia}
            - name: slicewright-aperture-devices
              hostPath: {path: /dev/aperture_devices}
            - name: slicewright-sys
              hostPath: {path: /sys}
            - name: slicewright-proc-sys
              hostPath: {path: /proc/sys}
            initContainers:
            - name: tcpxo-daemon
              image: us-docker.pkg.dev/gce-ai-infra/gpudirect-tcpxo/tcpgpudmarxd-dev:v1.0.21
              restartPolicy: Always
              command: [/bin/sh, -c, chmod 755 /fts/entrypoint_rxdm_container.sh && exec /fts/entrypoint_rxdm_container.sh
                  --num_hops=2 --num_nics=8 --uid= --alsologtostderr]
              env:
              - {name: LD_LIBRARY_PATH, value: /usr/local/nvidia/lib64}
              securityContext:
                capabilities:
                  add: [NET_ADMIN, NET_BIND_SERVICE]
              volumeMounts:
              - {name: slicewright-nvidia, mountPath: /usr/local/nvidia}
              - {name: slicewright-sys, mountPath: /hostsysfs}
              - {name: slicewright-proc-sys, mountPath: /hostprocsysfs}
            nodeSelector: {node.kubernetes.io/instance-type: a3-megagpu-8g, cloud.google.com/gke-accelerator: nvidia-h100-mega-80gb}
            tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            - {key: slicewright.dev/offering, value: h100-mega-80gb-a3-megagpu-8g-ondemand-ff6df1, effect: NoSchedule, operator: Equal}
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
