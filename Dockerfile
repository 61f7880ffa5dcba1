ARG BASE=python:3.14-slim

FROM ${BASE} AS build
# "[cluster]" adds what PostgreSQL, S3 and Dask need.
ARG EXTRAS=""
COPY pyproject.toml constraints.txt README.md LICENSE /source/
COPY service /source/service
RUN python3 -m venv /opt/kentron \
 && /opt/kentron/bin/pip install --no-cache-dir --constraint /source/constraints.txt "/source${EXTRAS}" \
 && /opt/kentron/bin/pip uninstall --yes pip setuptools
# A new volume starts as a copy of /data, so a processor of the same kind has nothing to compile.
RUN KENTRON_CACHE_DIR=/data/cache /opt/kentron/bin/python -m kentron.worker.warmup

FROM ${BASE}
COPY --from=build /opt/kentron /opt/kentron
COPY --from=build --chown=10001:10001 /data /data
ENV PATH=/opt/kentron/bin:$PATH \
    KENTRON_HOST=0.0.0.0 \
    KENTRON_DATA_DIR=/data \
    KENTRON_CACHE_DIR=/data/cache \
    TMPDIR=/data
USER 10001:10001
VOLUME /data
EXPOSE 8000
HEALTHCHECK --start-period=90s --interval=15s --timeout=5s \
  CMD ["python", "-c", "import os, urllib.request as u; u.urlopen(f\"http://127.0.0.1:{os.environ.get('KENTRON_PORT', 8000)}/readyz\")"]
ENTRYPOINT ["kentron"]
CMD ["serve"]
