# From the repository's root: docker build -f deploy/Dockerfile -t tamis .
# Add --build-arg EXTRAS= for an image without torch, or --build-arg TORCH=cpu for Decider without the CUDA libraries.
FROM python:3.12-slim AS build
ARG EXTRAS=decider
ARG TORCH=
# Faust has no wheel for arm64. Its extensions link to zlib, and it leaves them out if they do not build.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev zlib1g-dev \
    && pip install --no-cache-dir uv
COPY . /source
RUN uv venv /opt/tamis \
    && uv pip install --python /opt/tamis --no-cache --compile-bytecode ${TORCH:+--torch-backend $TORCH} \
        "/source${EXTRAS:+[$EXTRAS]}"

FROM python:3.12-slim
# Triton compiles a launcher in C when a kernel first runs. KubeRay's probes run wget.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev wget \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home --home-dir /cache tamis
COPY --from=build /opt/tamis /opt/tamis
# Downloaded weights and compiled kernels go under HOME.
ENV PATH=/opt/tamis/bin:$PATH HOME=/cache
# GKE mounts the GPU driver here, and does not add it to the linker's cache.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
USER 10001
WORKDIR /cache
EXPOSE 9464
ENTRYPOINT ["tamis"]
