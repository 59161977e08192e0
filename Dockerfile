# docker build -t kiln:dev .

FROM golang:1.26 AS go

FROM nvidia/cuda:12.9.1-devel-ubuntu22.04 AS build
# The base image's tag fixes the distribution, whose old package versions vanish.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates cmake git make pkg-config \
    && rm -rf /var/lib/apt/lists/*
COPY --from=go /usr/local/go /usr/local/go
ENV PATH=/usr/local/go/bin:$PATH GOTOOLCHAIN=auto
WORKDIR /src
COPY . .
RUN make dist \
    && mkdir /out \
    && tar -xzf dist/kiln-*.tar.gz -C /out --strip-components=1

# kiln links CUDA's runtime statically. NVIDIA's base image would refuse to start on a
# consumer card whose driver is older than the toolkit.
FROM ubuntu:24.04
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
RUN useradd --uid 10001 --user-group --no-create-home --no-log-init kiln \
    && install -d -o kiln -g kiln /run/curio /var/cache/kiln
COPY --from=build /out/bin/kiln /usr/local/bin/kiln
COPY --from=build /out/LICENSE /usr/share/doc/kiln/LICENSE
COPY --from=build /out/licenses /usr/share/doc/kiln/licenses
ENV XDG_CACHE_HOME=/var/cache
USER 10001:10001
ENTRYPOINT ["kiln"]
CMD ["daemon"]
