# From the repository's root:
#   docker build -f kubernetes/Dockerfile -t shardwell .
#   docker build -f kubernetes/Dockerfile -t shardwell-gpu --target gpu .
FROM debian:12-slim AS runtime
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
      libdnnl2 libfmt9 libgomp1 libhwy1 libopenmpi3 libssl3 libutf8proc2 zlib1g \
    && rm -rf /var/lib/apt/lists/*
ENTRYPOINT ["shardwell"]

FROM debian:12 AS build-gpu
COPY . /src
RUN /src/scripts/build --cuda && cmake --install /src/build --prefix /opt/shardwell

# cuBLAS and NCCL come from NVIDIA's wheels. The node's container runtime adds the driver: NVIDIA's
# toolkit when it sees these two variables, and GKE in /usr/local/nvidia.
FROM runtime AS gpu
COPY --from=build-gpu /src/build/cuda/nvidia/cu13/lib/libcublas*.so.13 \
     /src/build/cuda/nvidia/nccl/lib/libnccl.so.2 /opt/nvidia/lib/
COPY --from=build-gpu /opt/shardwell/bin/shardwell /usr/local/bin/shardwell
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
ENV LD_LIBRARY_PATH=/opt/nvidia/lib:/usr/local/nvidia/lib64
USER 1000:1000

FROM debian:12 AS build
COPY . /src
RUN /src/scripts/build && cmake --install /src/build --prefix /opt/shardwell

FROM runtime AS cpu
COPY --from=build /opt/shardwell/bin/shardwell /usr/local/bin/shardwell
USER 1000:1000
