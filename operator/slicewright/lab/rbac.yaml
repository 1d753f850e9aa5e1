apiVersion: v1
kind: Namespace
metadata: {name: slicewright-system}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: slicewright, namespace: slicewright-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: slicewright}
rules:
  - {apiGroups: [slicewright.dev], resources: [acceleratorjobs], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [slicewright.dev], resources: [cronacceleratorjobs], verbs: [get, list, watch]}
  - {apiGroups: [slicewright.dev], resources: [acceleratorjobs/status, cronacceleratorjobs/status], verbs: [update]}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [kueue.x-k8s.io], resources: [resourceflavors, clusterqueues], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [kueue.x-k8s.io], resources: [localqueues, topologies, admissionchecks, provisioningrequestconfigs], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [kueue.x-k8s.io], resources: [workloads, workloadpriorityclasses], verbs: [list, watch]}
  - {apiGroups: [""], resources: [nodes, namespaces, persistentvolumes], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, delete]}
  - {apiGroups: [""], resources: [events], verbs: [list, watch, create]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, watch, create]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [storage.k8s.io], resources: [csidrivers], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [list, watch]}
  - {apiGroups: [networking.gke.io], resources: [networks, gkenetworkparamsets], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaimtemplates], verbs: [create]}
  - {apiGroups: [resource.nvidia.com], resources: [computedomains], verbs: [create]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [list, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: slicewright}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: slicewright}
subjects: [{kind: ServiceAccount, name: slicewright, namespace: slicewright-system}]
