{{/* Whoever may write in this namespace sets policy for the whole cluster, so it is never "default". */}}
{{- define "triptych.namespace" -}}
{{ ternary "triptych-system" .Release.Namespace (eq .Release.Namespace "default") }}
{{- end }}

{{/* "true" or nothing. These are the namespaces in which the catalog component takes a Deployment for OLM's without asking further. */}}
{{- define "triptych.besideOLM" -}}
{{- $found := eq (toString .Values.besideOLM) "true" }}
{{- if eq (toString .Values.besideOLM) "auto" }}
  {{- range list "olm" "operator-lifecycle-manager" "openshift-operator-lifecycle-manager" }}
    {{- $found = or $found (lookup "apps/v1" "Deployment" . "olm-operator") (lookup "apps/v1" "Deployment" . "catalog-operator") }}
  {{- end }}
{{- end }}
{{- if $found }}true{{ end }}
{{- end }}

{{/* Takes the root and a file's name, and returns {items: [...]}, moved into Triptych's namespace. */}}
{{- define "triptych.objects" -}}
{{- $root := first . }}
{{- $text := required "this chart has no manifests: build it with make build-chart" ($root.Files.Get (printf "files/%s.yaml" (last .))) }}
{{- $text = replace "namespace: triptych-system" (printf "namespace: %q" (include "triptych.namespace" $root)) $text }}
{{- $items := list }}
{{- range regexSplit "(?m)^---$" $text -1 }}
  {{- with fromYaml . }}{{ $items = append $items . }}{{ end }}
{{- end }}
{{- toJson (dict "items" $items) }}
{{- end }}

{{/* Prints an object that neither Helm nor Argo CD may ever delete, since that would delete operators or their data. */}}
{{- define "triptych.kept" -}}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" }}
{{- $_ := set .metadata "annotations" (merge $keep (.metadata.annotations | default dict)) }}
---
{{ toYaml (omit . "status") }}
{{- end }}

{{/*
Prints a cluster-scoped object that is created if it is missing, and otherwise left as it is, whoever made it.
As a hook it is no part of the revision, and so no rollback applies it again. A tool that only renders the chart gets no hook,
since it cannot see what exists and would run the hook each time. Without a delete policy, Helm deletes before it creates.
*/}}
{{- define "triptych.ifMissing" -}}
{{- if not (lookup .apiVersion .kind "" .metadata.name) }}
  {{- if lookup "v1" "Namespace" "" "kube-system" }}
    {{- $hook := dict "helm.sh/hook" "pre-install,pre-upgrade" "helm.sh/hook-delete-policy" "hook-failed" }}
    {{- $_ := set .metadata "annotations" (merge $hook (.metadata.annotations | default dict)) }}
  {{- end }}
  {{- include "triptych.kept" . }}
{{- end }}
{{- end }}

{{/* Takes the root and the release's own image. */}}
{{- define "triptych.image" -}}
{{- $image := (first .).Values.image }}
{{- $version := regexFind "(:[^:/@]+)?(@.+)?$" (last .) }}
{{- $repository := $image.repository | default (trimSuffix $version (last .)) }}
{{- if $image.digest }}{{ $version = print "@" $image.digest }}{{ else if $image.tag }}{{ $version = print ":" $image.tag }}{{ end }}
{{- print $repository $version }}
{{- end }}
