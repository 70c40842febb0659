# An image for the head and the workers. Build it from the top of a clone:
#     docker build -f scripts/deploy/Dockerfile -t rainband .
# Add your own code and libraries in an image that is FROM this one.

FROM python:3.11-bookworm AS build
WORKDIR /source
COPY pyproject.toml setup.py constraints.txt README.md LICENSE ./
COPY actors actors
COPY topology topology
RUN python -m venv /opt/rainband \
    && /opt/rainband/bin/pip install --no-cache-dir --constraint constraints.txt '.[s3]'

FROM python:3.11-slim-bookworm
# KubeRay's health checks call wget.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends wget \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 ray
COPY --from=build /opt/rainband /opt/rainband
# KubeRay starts Ray from a login shell, which sets PATH anew.
RUN ln -s /opt/rainband/bin/ray /opt/rainband/bin/rainband /usr/local/bin/
COPY scripts/deploy/job.py /app/job.py
ENV PATH=/opt/rainband/bin:$PATH RAY_worker_niceness=0
USER 1000
WORKDIR /app
