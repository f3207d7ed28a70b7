{{- $namespace := include "triptych.namespace" . }}
{{- range (include "triptych.objects" (list . "base") | fromJson).items }}
  {{- if eq .kind "CustomResourceDefinition" }}
    {{- /* They are templates, since Helm never upgrades what is in crds/. */}}
    {{- include "triptych.kept" . }}
  {{- else if ne .kind "Namespace" }}
---
{{ toYaml . }}
  {{- else if ne $namespace $.Release.Namespace }}
    {{- include "triptych.ifMissing" . }}
  {{- end }}
{{- end }}
