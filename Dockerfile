FROM python:3.11-slim-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends g++ cmake make
COPY . /source
# Such as --build-arg EXTRAS=ocr,parquet
ARG EXTRAS=""
RUN python -m venv /opt/byheart && /opt/byheart/bin/pip install --no-cache-dir "/source${EXTRAS:+[$EXTRAS]}"

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --home-dir /data --no-create-home byheart \
    && install -d -o byheart -g byheart -m 0700 /data
COPY --from=build /opt/byheart /opt/byheart
# A published port cannot reach the container's loopback, so the server needs a key or --no-auth.
ENV PATH=/opt/byheart/bin:$PATH BYHEART_HOME=/data BYHEART_HOST=0.0.0.0 BYHEART_PORT=8080
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8080
# The first start downloads the model. http.client is used because it ignores HTTP_PROXY.
HEALTHCHECK --start-period=10m CMD ["python", "-c", "import http.client, os; \
server = http.client.HTTPConnection('127.0.0.1', int(os.environ['BYHEART_PORT'])); \
server.request('GET', '/health'); raise SystemExit(server.getresponse().status != 200)"]
ENTRYPOINT ["byheart"]
CMD ["serve"]
