{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "slicewright.monitoringMetadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "slicewright.selector" . | nindent 6 }}
  endpoints:
    # The namespace label of chip-seconds is the jobs', not the operator's.
    - {port: metrics, honorLabels: true}
{{- end }}
{{- if .Values.monitoring.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "slicewright.monitoringMetadata" . | nindent 2 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "slicewright.monitoringMetadata" . | nindent 2 }}
    grafana_dashboard: "1"
data:
  slicewright.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
