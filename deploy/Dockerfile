# From the top of the repository:
#   docker build -f deploy/Dockerfile -t togguf:0.2.0 .
#   docker run --rm --user "$(id -u)" -v "$PWD:/work" togguf:0.2.0 convert model -o model.gguf --type q4_k_m
FROM debian:12-slim AS build
WORKDIR /source
COPY scripts/install-dependencies scripts/
RUN scripts/install-dependencies dpkg-dev file
COPY . .
RUN cmake -S . -B build && cmake --build build --parallel "$(nproc)" --target package

FROM debian:12-slim
COPY --from=build /source/build/togguf_*.deb /tmp/
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates /tmp/togguf_*.deb \
    && rm -rf /tmp/togguf_*.deb /var/lib/apt/lists/*
COPY deploy/togguf-pod /usr/local/bin/
USER 1000
WORKDIR /work
ENTRYPOINT ["togguf"]
