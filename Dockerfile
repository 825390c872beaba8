FROM python:3.12-slim

# The engine compiles a small C++ kernel for the host's processor on its first start.
# Debian keeps only the latest build of a package, so a pinned version would soon not install.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ \
    && rm -rf /var/lib/apt/lists/*

# torch comes first, in a layer of its own: it is most of the image, and it seldom changes.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --no-cache-dir --index-url "$TORCH_INDEX" "torch>=2.9,<3"

COPY pyproject.toml README.md LICENSE /src/
COPY client /src/client
COPY service /src/service
RUN pip install --no-cache-dir /src && rm -rf /src

RUN useradd --uid 1000 --create-home sonorant \
    && install --directory --owner sonorant --group sonorant /data
USER 1000
WORKDIR /data
VOLUME /data
ENV SONORANT_LISTEN=0.0.0.0:8080 \
    SONORANT_VOICES=/data/voices \
    SONORANT_CACHE_DIR=/data/cache \
    HF_HOME=/data/huggingface \
    PYTHONUNBUFFERED=1
EXPOSE 8080

# The first start downloads the model. A 503 makes `open` raise.
HEALTHCHECK --interval=30s --timeout=5s --start-period=10m CMD ["python", "-c", \
    "import os, urllib.request as web; port = os.environ['SONORANT_LISTEN'].rpartition(':')[2]; web.build_opener(web.ProxyHandler({})).open(f'http://127.0.0.1:{port}/v1/health', timeout=4)"]

ENTRYPOINT ["sonorant"]
CMD ["serve"]
