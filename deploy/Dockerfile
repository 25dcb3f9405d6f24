# From the repository's root:
#   docker build -f deploy/Dockerfile --target cpu -t reply-matcher:cpu .
#   docker build -f deploy/Dockerfile --target gpu -t reply-matcher:gpu .
FROM python:3.11-slim AS wheel
COPY . /source
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheels /source

FROM python:3.11-slim AS base
RUN useradd --uid 10001 --create-home matcher
ENV MATCHER_HOST=0.0.0.0 ORT_DISABLE_TELEMETRY=1 OPENBLAS_NUM_THREADS=1 PYTHONUNBUFFERED=1
EXPOSE 8000
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health')"]
ENTRYPOINT ["python", "-m", "matcher.serve"]

# CUDA and cuDNN come as wheels, and the driver from the host's container toolkit.
FROM base AS gpu
RUN --mount=from=wheel,source=/wheels,target=/wheels pip install --no-cache-dir "$(echo /wheels/*.whl)[cuda,postgres]"
ENV MATCHER_DEVICE=cuda NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001

FROM base AS cpu
RUN --mount=from=wheel,source=/wheels,target=/wheels pip install --no-cache-dir "$(echo /wheels/*.whl)[postgres]"
ENV MATCHER_DEVICE=cpu
USER 10001
