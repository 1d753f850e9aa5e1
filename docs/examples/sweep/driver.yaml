# Runs sweep.py in the cluster, with the `edit` role in its own namespace and nothing more.
apiVersion: v1
kind: ServiceAccount
metadata: {name: sweep}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: sweep}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
subjects: [{kind: ServiceAccount, name: sweep}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: sweep}
spec:
  backoffLimit: 10  # a new driver takes over the trials of the last
  template:
    spec:
      serviceAccountName: sweep
      restartPolicy: Never
      containers:
        - name: driver
          image: slicewright  # any image with the package, such as the operator's
          command: [python, /sweep/sweep.py]
          volumeMounts: [{name: script, mountPath: /sweep}]
      volumes:
        - {name: script, configMap: {name: sweep}}
