{{/* Names are fixed: one operator serves the whole cluster, and a second release must collide with the first. */}}
{{- define "slicewright.selector" -}}
app.kubernetes.io/name: slicewright
{{- end }}

{{- define "slicewright.metadata" -}}
name: slicewright
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "slicewright.selector" . | nindent 2 }}
{{- end }}

{{- define "slicewright.monitoringMetadata" -}}
{{ include "slicewright.metadata" . }}
{{- with .Values.monitoring.labels }}
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "slicewright.image" -}}
{{- $tag := .Values.image.tag | default .Chart.AppVersion -}}
{{- /* A values file gives a tag of digits as a float, which would print with an exponent. */ -}}
{{- if kindIs "float64" $tag }}{{ $tag = int64 $tag }}{{ end -}}
{{ .Values.image.repository }}{{ with .Values.image.digest }}@{{ . }}{{ else }}:{{ $tag }}{{ end }}
{{- end }}
