# The commands and the Python package, for a user who is not root. See docs/kubernetes.md.
#   docker build -t treering:cpu .
#   docker build -t treering:cuda --build-arg CUDA=ON .
ARG BASE=debian:bookworm-slim

FROM $BASE AS build
WORKDIR /opt/src
COPY scripts/install-system-packages scripts/
RUN scripts/install-system-packages

# CUDA's runtime is linked in and the node brings the driver, so NVIDIA's base images are not needed.
ARG CUDA=OFF
COPY requirements requirements
COPY scripts scripts
RUN case "$CUDA" in \
      ON) scripts/install-cuda ;; \
      OFF) ;; \
      *) echo "CUDA must be ON or OFF" >&2; exit 2 ;; \
    esac

# More for pip to install, such as "pandas scikit-learn".
ARG PACKAGES=""
# Unset, it means every current GPU. A list such as "80;90" builds more quickly.
ARG CUDAARCHS
COPY . .
RUN if [ "$CUDA" = ON ]; then extras="[nccl]"; fi \
    && python3 -m venv /opt/treering \
    && /opt/treering/bin/pip install --no-cache-dir \
      --config-settings="cmake.define.TREERING_CUDA=$CUDA" ".$extras" $PACKAGES

FROM $BASE
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
      ca-certificates libgomp1 python3 tini zlib1g \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home treering
COPY --from=build /opt/treering /opt/treering
# Some clusters mount the driver in /usr/local/nvidia.
ENV PATH=/opt/treering/bin:$PATH \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001:10001
WORKDIR /home/treering
RUN treering --version && dmlc-submit --help >/dev/null && python -c "import treering"
ENTRYPOINT ["tini", "--"]
CMD ["treering", "--help"]
