apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: kentron
spec:
  replicas: 1  # a second would have a database of its own
  serviceName: kentron
  selector:
    matchLabels: {app.kubernetes.io/name: kentron}
  template:
    metadata:
      labels: {app.kubernetes.io/name: kentron}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false  # the Service's variables would begin with KENTRON_, as settings do
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: kentron
          image: kentron
          ports:
            - {name: http, containerPort: 8000}
          envFrom:
            - secretRef: {name: kentron}
          resources:  # Kentron takes its threads, its workers and its memory from the limits
            requests: {cpu: "2", memory: 4Gi}
            limits: {cpu: "2", memory: 4Gi}
          startupProbe:  # allows five minutes for a migration
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]  # use block storage: SQLite is not safe on a network share
        resources:
          requests: {storage: 20Gi}
