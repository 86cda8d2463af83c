# For Airflow's official chart, 1.22. Add kubernetes-executor.yaml or celery-executor.yaml, then your own values.
airflowVersion: 3.3.2
defaultAirflowRepository: tryout-airflow
defaultAirflowTag: 0.1.0

# These are in ../secrets/airflow.yaml. Both databases are on a PostgreSQL server of yours.
postgresql: {enabled: false}
data: {metadataSecretName: tryout-airflow}
fernetKeySecretName: tryout-airflow
apiSecretKeySecretName: tryout-airflow
jwtSecretName: tryout-airflow

extraEnv: |
  - {name: AIRFLOW_CONN_AWS_DEFAULT, value: "aws://"}
  - {name: AIRFLOW_CONN_KUBERNETES_DEFAULT, value: '{"conn_type": "kubernetes", "extra": {"in_cluster": true}}'}
  - {name: TRYOUT_URL, value: "http://127.0.0.1:{{ .Values.ports.apiServer }}"}
extraEnvFrom: |
  - secretRef: {name: tryout-environment}

# Tryout's settings. Your values replace this list whole.
env:
  - {name: TRYOUT_ADMINS, value: admin}
  - {name: TRYOUT_SERVING_RUNTIME, value: tryout-vllm}

config:
  # No component shares a disk, so task logs go to a bucket, which you create.
  logging:
    remote_logging: "True"
    remote_log_conn_id: aws_default
    remote_base_log_folder: s3://tryout-airflow-logs
  # So that no worker is held while a quantizer or a sweep runs.
  operators:
    default_deferrable: "True"
  workers:
    execution_api_timeout: 30

securityContexts:
  pod:
    runAsNonRoot: true
    runAsUser: 50000
    fsGroup: 0
    seccompProfile: {type: RuntimeDefault}

allowPodLaunching: false
statsd: {enabled: false}

apiServer:
  serviceAccount: {create: false, name: tryout-airflow}
workers:
  serviceAccount: {create: false, name: tryout-airflow}
triggerer:
  serviceAccount: {create: false, name: tryout-airflow}
  persistence: {enabled: false}
scheduler:
  serviceAccount: {name: tryout-scheduler}

# One job prepares both databases, the pool and the login `admin`. The chart's own login has a known password.
createUserJob: {enabled: false}
migrateDatabaseJob:
  args: [python, -m, tryout.orchestration.first_start, --pool-slots=2]
  env:
    - name: AIRFLOW_ADMIN_PASSWORD
      valueFrom:
        secretKeyRef: {name: tryout-airflow, key: admin-password}
