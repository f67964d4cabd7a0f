# From the repository's root: docker build -f infra/Dockerfile -t psmdb-reconciler:0.2.0 .
FROM python:3.13-slim AS build
COPY pyproject.toml README.md LICENSE infra/pins.txt /source/
COPY functions /source/functions
RUN python -m venv /opt/venv && /opt/venv/bin/pip install --no-cache-dir -c /source/pins.txt "/source[aws]"

FROM python:3.13-slim
COPY --from=build /opt/venv /opt/venv
# It writes only to TMPDIR, so the root file system can be read-only.
ENV PATH=/opt/venv/bin:$PATH PYTHONDONTWRITEBYTECODE=1 PSMDB_RECONCILER_HOST=0.0.0.0
USER 65532:65532
ENTRYPOINT ["psmdb-reconciler"]
CMD ["run", "--port=8080"]
