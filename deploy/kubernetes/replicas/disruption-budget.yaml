apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: kentron
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: kentron}
