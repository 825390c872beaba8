FROM python:3.12-slim AS build

# The compiler builds the native kernels for every instruction set, and stays in this stage.
# Debian keeps only the latest build of a package, so a pinned version would soon not install.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml README.md LICENSE NOTICE /src/
COPY client /src/client
COPY native /src/native
COPY service /src/service
# pip would hide a compiler's error, and the image would be slow.
RUN SONORANT_REQUIRE_KERNELS=1 pip wheel --no-cache-dir --no-deps --wheel-dir /wheel /src

FROM python:3.12-slim

# torch comes first, in a layer of its own: it is most of the image, and it seldom changes.
# Its dependencies come from PyPI with the rest, since torch's index may lack the locked versions.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
COPY requirements.lock /opt/sonorant/
RUN pip install --no-cache-dir --no-deps --index-url "$TORCH_INDEX" \
    --constraint /opt/sonorant/requirements.lock torch

COPY --from=build /wheel /opt/sonorant/
ARG EXTRAS=cosyvoice,discovery,ja,sopro
RUN wheel="$(echo /opt/sonorant/*.whl)" \
    && pip install --no-cache-dir --constraint /opt/sonorant/requirements.lock "${wheel}[${EXTRAS}]"

RUN useradd --uid 1000 --create-home sonorant \
    && install --directory --owner sonorant --group sonorant /data
USER 1000
WORKDIR /data
ENV SONORANT_LISTEN=0.0.0.0:8080 \
    SONORANT_VOICES=/data/voices \
    SONORANT_CACHE_DIR=/data/cache \
    HF_HOME=/data/huggingface \
    PYTHONUNBUFFERED=1

# For an image that works offline, name its models: --build-arg DOWNLOAD=kokoro
ARG DOWNLOAD=
RUN [ -z "$DOWNLOAD" ] || sonorant download --model "$DOWNLOAD"
VOLUME /data
EXPOSE 8080

# The first start downloads the model. A 503 makes `open` raise.
HEALTHCHECK --interval=30s --timeout=5s --start-period=10m CMD ["python", "-c", \
    "import os, urllib.request as web; port = os.environ['SONORANT_LISTEN'].rpartition(':')[2]; web.build_opener(web.ProxyHandler({})).open(f'http://127.0.0.1:{port}/v1/health', timeout=4)"]

ENTRYPOINT ["sonorant"]
CMD ["serve"]
