# Airflow with Tryout's DAGs and plugin, and `tryout serve`. `make images` builds it from the repository's root.
# The official Helm chart relies on this base's user, /entrypoint and /clean-logs.
FROM apache/airflow:slim-3.3.2-python3.11

ENV PIP_NO_CACHE_DIR=1 \
    HF_HOME=/tmp/huggingface \
    HF_HUB_DISABLE_TELEMETRY=1

WORKDIR /opt/airflow/source
COPY --chown=50000:0 . .
RUN pip install --constraint requirements.txt --constraint include/deploy/images/celery.txt \
    ".[airflow,chart,judge,postgres]"

COPY --chown=50000:0 dags /opt/airflow/dags

# A number, so that Kubernetes can check runAsNonRoot.
USER 50000
WORKDIR /opt/airflow
