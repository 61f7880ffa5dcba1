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
# urllib would send this to `http_proxy`. http.client connects directly.
HEALTHCHECK --start-period=90s --interval=15s --timeout=5s \
  CMD ["python", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.environ.get('KENTRON_PORT') or 8000)); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["kentron"]
CMD ["serve"]
