# docker build -t tokmap --build-arg MODEL=Qwen/Qwen3-8B .
# docs/deploy.md lists the arguments and the secrets.

ARG BASE=debian:trixie-slim

FROM ${BASE} AS runtime
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates python3 \
 && apt-get clean \
 && rm -rf /var/lib/apt/lists/*
ENV PATH=/opt/tokmap/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin


FROM runtime AS package
RUN apt-get update \
 && apt-get install --yes --no-install-recommends gcc libc6-dev python3-dev python3-venv
# The `ca` secret, if there is one, takes this file's place.
ENV PIP_CERT=/etc/ssl/certs/ca-certificates.crt SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt
WORKDIR /source
COPY pyproject.toml README.md LICENSE deploy/constraints.txt ./
# Both the packages and the tools that build the kernels have the locked versions.
ENV PIP_CONSTRAINT=/source/constraints.txt PIP_BUILD_CONSTRAINT=/source/constraints.txt
COPY ext ext
COPY service service
# A read-only root cannot cache bytecode. Unchecked, it stays valid when a builder rewrites timestamps.
RUN --mount=type=secret,id=ca,target=/etc/ssl/certs/ca-certificates.crt \
    python3 -m venv /opt/tokmap \
 && /opt/tokmap/bin/pip install --no-cache-dir --no-compile . \
 && /opt/tokmap/bin/pip uninstall --yes pip \
 && /opt/tokmap/bin/python -m compileall -q -f -j 0 --invalidation-mode unchecked-hash /opt/tokmap/lib


FROM package AS model
ARG MODEL=openai-community/gpt2
ARG COMPILE_FLAGS
ARG HF_ENDPOINT
COPY . .
RUN --mount=type=secret,id=ca,target=/etc/ssl/certs/ca-certificates.crt \
    --mount=type=secret,id=hf_token \
    HF_TOKEN_PATH=/run/secrets/hf_token \
    tokmap compile "$MODEL" --output /model.tok $COMPILE_FLAGS


FROM runtime
COPY --from=package /opt/tokmap /opt/tokmap
# Only its owner can map a file under a lease. Anyone else reads it into memory.
COPY --from=model --chown=65532:65532 /model.tok /model.tok
ARG MODEL=openai-community/gpt2
ARG NAME=${MODEL}
ENV TOKMAP_SOURCES=${NAME}=/model.tok TOKMAP_HOST=0.0.0.0
USER 65532:65532
EXPOSE 8000
ENTRYPOINT ["tokmap", "serve"]
