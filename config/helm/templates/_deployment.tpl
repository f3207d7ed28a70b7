{{/* Takes the root, a component's name and its Deployment, and changes that as the values say. It prints nothing. */}}
{{- define "triptych.configure" -}}
{{- $root := index . 0 }}
{{- $component := index . 1 }}
{{- $deployment := index . 2 }}
{{- $values := get $root.Values $component }}
{{- $pod := $deployment.spec.template.spec }}
{{- $container := first $pod.containers }}

{{- if not (kindIs "invalid" $values.replicas) }}{{ $_ := set $deployment.spec "replicas" $values.replicas }}{{ end }}
{{- with $root.Values.imagePullSecrets }}{{ $_ := set $pod "imagePullSecrets" . }}{{ end }}
{{- range $field := list "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" }}
  {{- with get $values $field }}{{ $_ := set $pod $field . }}{{ end }}
{{- end }}
{{- $_ := mergeOverwrite $pod.nodeSelector ($values.nodeSelector | default dict) }}
{{- $_ := mergeOverwrite $container.resources ($values.resources | default dict) }}

{{- $args := $container.args }}
{{- if and (eq $component "catalog") (not (include "triptych.besideOLM" $root)) }}
  {{- $args = append $args "--create-global-operator-group" }}
{{- end }}
{{- $_ := set $container "args" (concat $args ($values.args | default list)) }}

{{- $image := include "triptych.image" (list $root $container.image) }}
{{- $_ := set $container "image" $image }}
{{- $_ := set $container "imagePullPolicy" $root.Values.image.pullPolicy }}

{{- $given := dict }}
{{- with $root.Values.proxy }}
  {{- if .httpProxy }}{{ $_ := set $given "HTTP_PROXY" .httpProxy }}{{ end }}
  {{- if .httpsProxy }}{{ $_ := set $given "HTTPS_PROXY" .httpsProxy }}{{ end }}
  {{- if $given }}
    {{- $_ := set $given "NO_PROXY" (list .noProxy "$(KUBERNETES_SERVICE_HOST)" ".svc" ".cluster.local" | compact | join ",") }}
  {{- end }}
{{- end }}
{{- range $name, $value := $values.env }}
  {{- /* toString would write a large number with an exponent. */}}
  {{- $_ := set $given $name (ternary $value (toJson $value) (kindIs "string" $value)) }}
{{- end }}
{{- $env := list }}
{{- range $container.env }}
  {{- if eq .name "TRIPTYCH_IMAGE" }}{{ $_ := set . "value" $image }}{{ end }}
  {{- if not (hasKey $given .name) }}{{ $env = append $env . }}{{ end }}
{{- end }}
{{- range $name, $value := $given }}{{ $env = append $env (dict "name" $name "value" $value) }}{{ end }}
{{- $_ := set $container "env" $env }}
{{- end }}
