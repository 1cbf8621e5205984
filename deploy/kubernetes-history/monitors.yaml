apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: callscope
  namespace: callscope
spec:
  template:
    spec:
      dnsPolicy: ClusterFirstWithHostNet # On the host's network, a Service's name needs this.
      containers:
        - name: callscope
          env:
            - {name: CALLSCOPE_HISTORY_URL, value: "postgresql://callscope@postgres/callscope"}
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: {name: history, key: password}
