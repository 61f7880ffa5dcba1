apiVersion: apps/v1
kind: Deployment
metadata:
  name: kentron
spec:
  replicas: 2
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
          env:  # named so that a pod without them fails, instead of keeping jobs to itself
            - name: KENTRON_DATABASE_URL
              valueFrom: {secretKeyRef: {name: kentron, key: KENTRON_DATABASE_URL}}
            - name: KENTRON_STORAGE_URL
              valueFrom: {secretKeyRef: {name: kentron, key: KENTRON_STORAGE_URL}}
          lifecycle:
            preStop:
              sleep: {seconds: 5}  # for the Service to stop sending requests here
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
      volumes:
        - name: data  # compiled kernels, and uploads on their way to S3
          emptyDir: {sizeLimit: 20Gi}
