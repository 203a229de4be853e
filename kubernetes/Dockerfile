# From the repository's root: docker build -f kubernetes/Dockerfile -t shardwell .
# This image has no GPU path. For that, start both stages from NVIDIA's CUDA images.
FROM debian:12 AS build
COPY . /src
RUN /src/scripts/build && cmake --install /src/build --prefix /opt/shardwell

FROM debian:12-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
      libdnnl2 libfmt9 libgomp1 libhwy1 libopenmpi3 libssl3 libutf8proc2 zlib1g \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/shardwell/bin/shardwell /usr/local/bin/shardwell
USER 1000:1000
ENTRYPOINT ["shardwell"]
