apiVersion: v1
kind: Service
metadata:
  name: kentron
spec:
  selector: {app.kubernetes.io/name: kentron}
  ports:
    - {name: http, port: 8000, targetPort: http}
