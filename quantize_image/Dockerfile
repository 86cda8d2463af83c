# The quantizer's image. `make images` builds it from the repository's root.
# torch's Linux wheels carry their CUDA libraries, so the node needs only NVIDIA's driver.
FROM python:3.11.14-slim-bookworm AS base

# Only the quantizer's kernel is taken from here, so the image has no compiler.
FROM base AS compiler
RUN apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev
COPY quantize_image/tryout_quantizer/kernels/ /kernels/
RUN python /kernels/build.py

FROM base AS installed

ENV PIP_NO_CACHE_DIR=1 \
    PYTHONUNBUFFERED=1 \
    HF_HOME=/tmp/huggingface \
    HF_HUB_DISABLE_TELEMETRY=1

WORKDIR /source

# A layer of its own: it is gigabytes, and changes far less often than the code.
COPY requirements.txt ./
RUN pip install --constraint requirements.txt torch

COPY . .
COPY --from=compiler /kernels/*.so quantize_image/tryout_quantizer/kernels/
RUN pip install --constraint requirements.txt ".[quantizer]" \
    && useradd --uid 10001 --create-home tryout

# The `cluster` service of docker-compose.yaml. It runs pods as its own processes, so it has all their commands.
FROM installed AS cluster
RUN pip install --constraint requirements.txt ".[local,runtime]" \
    && install --directory --owner 10001 /cluster /kube
USER 10001
WORKDIR /cluster
CMD ["python", "-m", "tryout.local.cluster.without_airflow", "/kube/config"]

FROM installed AS quantizer
# GKE mounts the driver here, outside the loader's path.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
# On a GPU, torch would hand some products to Triton, which needs a C compiler. This image has none.
ENV TORCH_DISABLE_NATIVE_JIT=1
# A number, so that Kubernetes can check runAsNonRoot.
USER 10001
WORKDIR /home/tryout
ENTRYPOINT ["tryout-quantize"]
