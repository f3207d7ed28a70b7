{{- if not (include "triptych.besideOLM" .) }}
  {{- range $file := list "olm-crds" "olm" }}
    {{- range (include "triptych.objects" (list $ $file) | fromJson).items }}
      {{- if ne .metadata.name $.Release.Namespace }}{{ include "triptych.ifMissing" . }}{{ end }}
    {{- end }}
  {{- end }}
{{- end }}
