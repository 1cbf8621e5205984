apiVersion: v1
kind: Service
metadata:
  name: callscope-history
spec:
  selector: {app.kubernetes.io/name: callscope-history}
  ports:
    - {name: http, port: 9890}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: callscope-history
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: callscope-history}
  template:
    metadata:
      labels: {app.kubernetes.io/name: callscope-history}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: callscope
          image: callscope:0.1.0
          args: [serve, --listen, "0.0.0.0:9890"]
          env:
            - {name: CALLSCOPE_HISTORY_URL, value: "postgresql://callscope@postgres/callscope"}
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: {name: history, key: password}
            - name: CALLSCOPE_TOKEN
              valueFrom:
                secretKeyRef: {name: callscope, key: token}
          ports:
            - {name: http, containerPort: 9890}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: home, mountPath: /var/lib/callscope}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: home
          emptyDir: {}
        - name: tmp
          emptyDir: {}
