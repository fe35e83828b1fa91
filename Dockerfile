FROM python:3.11.16-slim-trixie AS build
COPY . /source
RUN python -m venv /opt/gpuportal \
    && /opt/gpuportal/bin/pip install --no-cache-dir -c /source/constraints.txt '/source[postgres,s3]'

FROM python:3.11.16-slim-trixie
# pg_dump and pg_restore, of the server's major version.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends postgresql-client-17 \
    && rm -rf /var/lib/apt/lists/*
# A new volume takes its owner and mode from the folder that it is mounted on.
RUN groupadd --gid 10001 gpuportal \
    && useradd --uid 10001 --gid 10001 --no-create-home --home-dir /data gpuportal \
    && install --directory --owner 10001 --group 10001 --mode 700 /data /backups
COPY --from=build /opt/gpuportal /opt/gpuportal
ENV PATH=/opt/gpuportal/bin:$PATH PYTHONUNBUFFERED=1 GPUPORTAL_HOME=/data GPUPORTAL_DEPLOYED=1
USER 10001:10001
CMD ["gpuportal", "web", "--bind=0.0.0.0:8000"]
