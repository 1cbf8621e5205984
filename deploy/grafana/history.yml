apiVersion: 1
datasources:
  - name: Call history
    uid: callscope-history
    type: grafana-postgresql-datasource
    url: postgres:5432
    user: grafana
    jsonData: {database: callscope, sslmode: disable, postgresVersion: 1500}
    secureJsonData:
      password: $HISTORY_READER_PASSWORD
