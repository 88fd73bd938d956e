# Build from the repository's root, for amd64 or arm64. docs/containers.md has the rest.
#   docker build -f docker/Dockerfile --target coordinator -t covey-coordinator .
#   docker build -f docker/Dockerfile --target agent -t covey-agent .
#   docker build -f docker/Dockerfile --target jetson -t covey-jetson --build-arg JETSON_BASE=IMAGE .
ARG BASE=python:3.12-slim
# An image with Python, CUDA and TensorRT for the device's JetPack.
ARG JETSON_BASE=nvcr.io/nvidia/l4t-jetpack:r36.4.0

# To serve another pool, replace this stage: --build-context pool=FOLDER
FROM scratch AS pool
COPY cli/covey/demo_data/pool /

FROM ${BASE} AS wheels
COPY . /src
RUN python3 -m venv /tools \
 && /tools/bin/pip wheel --no-cache-dir --no-deps --wheel-dir /wheels /src \
 && /tools/bin/pip install --no-cache-dir --no-deps /wheels/covey-*.whl \
 && /tools/bin/pip install --no-cache-dir hatchling \
 && /tools/bin/python -m covey_server.devices.agent_wheel /wheels/agent.whl


FROM wheels AS coordinator-files
ARG EXTRAS=server,postgres,stream,sound
RUN python3 -m venv /opt/covey \
 && /opt/covey/bin/pip install --no-cache-dir --only-binary=:all: \
      "$(echo /wheels/covey-*.whl)[${EXTRAS}]" \
 && /opt/covey/bin/pip uninstall --yes pip setuptools

FROM ${BASE} AS coordinator
RUN install -d -o 10001 -g 10001 -m 700 /state /join
COPY --from=coordinator-files /opt/covey /opt/covey
COPY --from=pool --chown=10001:10001 / /pool
ENV PATH=/opt/covey/bin:$PATH COVEY_STATE=/state COVEY_HOST=0.0.0.0
USER 10001:10001
VOLUME /state
EXPOSE 8000 8001
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
  CMD ["python", "-m", "covey_server.app.healthcheck", "/state"]
ENTRYPOINT ["covey"]
CMD ["serve", "/pool"]


FROM wheels AS agent-files
RUN python3 -I /wheels/agent.whl/covey_agent/install --prefix /opt/covey \
 && /opt/covey/current/bin/pip uninstall --yes pip setuptools

FROM ${BASE} AS agent
RUN install -d -o 10001 -g 10001 -m 700 /state
COPY --from=agent-files /opt/covey /opt/covey
ENV PATH=/opt/covey/current/bin:$PATH COVEY_STATE=/state COVEY_HEALTH_FILE=/tmp/connected
USER 10001:10001
VOLUME /state
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
  CMD ["sh", "-c", "find $COVEY_HEALTH_FILE -mmin -1 | grep -q ."]
ENTRYPOINT ["covey"]
CMD ["agent"]


# Put the Jetson's own onnxruntime wheel into docker/wheels/ first.
FROM ${JETSON_BASE} AS jetson-files
RUN python3 -c "import ensurepip" 2>/dev/null \
 || (apt-get update && apt-get install --yes --no-install-recommends python3-venv)
COPY --from=wheels /wheels/agent.whl /wheels/
COPY docker/wheels/onnxruntime*.whl /wheels/
RUN python3 -I /wheels/agent.whl/covey_agent/install --prefix /opt/covey \
      --onnxruntime /wheels/onnxruntime*.whl \
 && /opt/covey/current/bin/pip uninstall --yes pip setuptools \
 && rm /opt/covey/current/onnxruntime*.whl

FROM ${JETSON_BASE} AS jetson
RUN install -d -o 10001 -g 10001 -m 700 /state
COPY --from=jetson-files /opt/covey /opt/covey
ENV PATH=/opt/covey/current/bin:$PATH COVEY_STATE=/state COVEY_HEALTH_FILE=/tmp/connected \
    HOME=/state NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001:10001
VOLUME /state
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
  CMD ["sh", "-c", "find $COVEY_HEALTH_FILE -mmin -1 | grep -q ."]
ENTRYPOINT ["covey"]
CMD ["agent"]
