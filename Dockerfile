# docker build -t kiln:dev .
#
# docs/install.md says how to run the image. CUDA_IMAGE needs apt, g++, and nvcc on the PATH.
# RUNTIME_IMAGE needs useradd, and a glibc and libstdc++ no older than CUDA_IMAGE's.

ARG GO_IMAGE=docker.io/library/golang:1.26
ARG CUDA_IMAGE=docker.io/nvidia/cuda:12.9.1-devel-ubuntu22.04
# kiln links CUDA's runtime statically. NVIDIA's runtime image would refuse to start on a
# consumer card whose driver is older than the toolkit.
ARG RUNTIME_IMAGE=docker.io/library/ubuntu:24.04

FROM ${GO_IMAGE} AS go

FROM ${CUDA_IMAGE} AS build
# The base image's tag fixes the distribution, whose old package versions vanish.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates cmake git make pkg-config \
    && rm -rf /var/lib/apt/lists/*
COPY --from=go /usr/local/go /usr/local/go
ENV PATH=/usr/local/go/bin:$PATH GOTOOLCHAIN=auto
WORKDIR /src
# Such as 90 or "86;89". The default is every card that kiln supports.
ARG CUDA_ARCH=
# The kernels take the most time, so they have a layer that outlasts changes to the rest.
COPY Makefile CMakeLists.txt ./
COPY cuda cuda
RUN make library CUDA_ARCH="$CUDA_ARCH"
COPY . .
RUN make dist CUDA_ARCH="$CUDA_ARCH" \
    && mkdir /out \
    && tar -xzf dist/kiln-*.tar.gz -C /out --strip-components=1

FROM ${RUNTIME_IMAGE}
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
RUN useradd --uid 10001 --user-group --no-create-home --no-log-init kiln \
    && install -d -o kiln -g kiln /run/curio /var/cache/kiln
COPY --from=build /out/bin/kiln /usr/local/bin/kiln
COPY --from=build /out/LICENSE /out/REQUIREMENTS /usr/share/doc/kiln/
COPY --from=build /out/licenses /usr/share/doc/kiln/licenses
# For the keys' digests, and the kernels that the driver compiles for a card newer than the build.
ENV XDG_CACHE_HOME=/var/cache CUDA_CACHE_PATH=/var/cache/kiln/cuda
USER 10001:10001
# The daemon answers at once, and while it replaces its prover.
HEALTHCHECK --start-period=15s --interval=15s --timeout=10s CMD ["kiln", "status"]
ENTRYPOINT ["kiln"]
CMD ["daemon"]
