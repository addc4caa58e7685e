{{- $server := include "freshet.labels" (list .Release.Name "server") }}
{{- $replica := include "freshet.labels" (list .Release.Name "replica") }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}-server
spec:
  podSelector:
    matchLabels: {{- $server | nindent 6 }}
  policyTypes: [Ingress]
  # An empty `from` would let everybody in.
  {{- if .Values.clients }}
  ingress:
    - from: {{ toJson .Values.clients }}
      ports: [{ port: 6875 }, { port: 6876 }]
  {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}-replica
spec:
  podSelector:
    matchLabels: {{- $replica | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {{- $server | nindent 14 }}
        - podSelector:
            matchLabels: {{- $replica | nindent 14 }}
      ports: [{ port: 6877 }]
