apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "slicewright.metadata" . | nindent 2 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: slicewright
  labels:
    {{- include "slicewright.selector" . | nindent 4 }}
rules:
  # Jobs are created and deleted only for schedules, and patched only for the annotation that says how they ended.
  - {apiGroups: [slicewright.dev], resources: [acceleratorjobs], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [slicewright.dev], resources: [cronacceleratorjobs], verbs: [get, list, watch]}
  - {apiGroups: [slicewright.dev], resources: [acceleratorjobs/status, cronacceleratorjobs/status], verbs: [update]}
  # Some clusters demand this of whoever sets blockOwnerDeletion.
  - {apiGroups: [slicewright.dev], resources: [acceleratorjobs/finalizers, cronacceleratorjobs/finalizers], verbs: [update]}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [kueue.x-k8s.io], resources: [resourceflavors, clusterqueues], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [kueue.x-k8s.io], resources: [localqueues, topologies, admissionchecks, provisioningrequestconfigs], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [kueue.x-k8s.io], resources: [workloads, workloadpriorityclasses], verbs: [list, watch]}
  - {apiGroups: [""], resources: [nodes, namespaces], verbs: [list, watch]}
  # A JobSet's Jobs remember pods that are gone. One is deleted to restart a Pathways slice.
  - {apiGroups: [batch], resources: [jobs], verbs: [list, delete]}
  # Pods are patched to stop their sidecars and to keep their logs, and are deleted when those expire.
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, patch, delete]}
  {{- if .Values.rbac.dryRunPods }}
  # Pods are created only as a dry run.
  - {apiGroups: [""], resources: [pods], verbs: [create]}
  {{- end }}
  - {apiGroups: [""], resources: [events], verbs: [list, watch, create]}
  # Volumes. A retained disk is handed from one attempt's claim to the next.
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [list, watch, patch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [storage.k8s.io], resources: [csidrivers], verbs: [list, watch]}
  # GPU networking.
  - {apiGroups: [apps], resources: [daemonsets], verbs: [list, watch]}
  - {apiGroups: [networking.gke.io], resources: [networks, gkenetworkparamsets], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaimtemplates], verbs: [create]}
  - {apiGroups: [resource.nvidia.com], resources: [computedomains], verbs: [create]}
  # To notice when Kueue or JobSet is installed.
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: slicewright
  labels:
    {{- include "slicewright.selector" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: slicewright}
subjects: [{kind: ServiceAccount, name: slicewright, namespace: {{ .Release.Namespace | quote }}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "slicewright.metadata" . | nindent 2 }}
rules:
  # RBAC cannot limit a create to one name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [slicewright], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "slicewright.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: slicewright}
subjects: [{kind: ServiceAccount, name: slicewright, namespace: {{ .Release.Namespace | quote }}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: slicewright-view
  labels:
    {{- include "slicewright.selector" . | nindent 4 }}
    {{- if .Values.rbac.aggregate }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    {{- end }}
rules:
  - apiGroups: [slicewright.dev]
    resources: [acceleratorjobs, acceleratorjobs/status, cronacceleratorjobs, cronacceleratorjobs/status]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: slicewright-edit
  labels:
    {{- include "slicewright.selector" . | nindent 4 }}
    {{- if .Values.rbac.aggregate }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    {{- end }}
rules:
  - apiGroups: [slicewright.dev]
    resources: [acceleratorjobs, cronacceleratorjobs]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
