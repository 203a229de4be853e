# From the repository's root:
#   docker build -f kubernetes/Dockerfile -t shardwell .
#   docker build -f kubernetes/Dockerfile -t shardwell-keras --target keras .
#   docker build -f kubernetes/Dockerfile -t shardwell-gpu --target gpu .
ARG BASE=debian:12-slim

FROM $BASE AS runtime
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
      libdnnl2 libfmt9 libgomp1 libhwy1 libopenmpi3 libssl3 libutf8proc2 \
    && rm -rf /var/lib/apt/lists/*
ENTRYPOINT ["shardwell"]

FROM $BASE AS build-gpu
COPY . /src
RUN /src/scripts/build --cuda && cmake --install /src/build --strip --prefix /opt/shardwell

# cuBLAS and NCCL come from NVIDIA's wheels. The node's container runtime adds the driver: NVIDIA's
# toolkit when it sees these two variables, and GKE in /usr/local/nvidia.
FROM runtime AS gpu
COPY --from=build-gpu /src/build/cuda/nvidia/cu13/lib/libcublas*.so.13 \
     /src/build/cuda/nvidia/nccl/lib/libnccl.so.2 /opt/nvidia/lib/
COPY --from=build-gpu /opt/shardwell /usr/local
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
ENV LD_LIBRARY_PATH=/opt/nvidia/lib:/usr/local/nvidia/lib64
USER 1000:1000

FROM $BASE AS build
COPY . /src
RUN /src/scripts/build && cmake --install /src/build --strip --prefix /opt/shardwell \
    && cp -rL /src/python /opt/python

# For tfjob.yaml. Put your own script in place of the example.
FROM runtime AS keras
RUN apt-get update \
    && apt-get install -y --no-install-recommends python3-venv \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/venv \
    && /opt/venv/bin/pip install --no-cache-dir 'keras>=3.16' tensorflow-cpu
COPY --from=build /opt/shardwell /usr/local
COPY --from=build /opt/python /opt/python
COPY examples/keras_imbalanced.py /opt/train.py
RUN ldconfig
ENV PYTHONPATH=/opt/python
ENTRYPOINT ["/opt/venv/bin/python"]
USER 1000:1000

FROM runtime AS cpu
COPY --from=build /opt/shardwell /usr/local
USER 1000:1000
