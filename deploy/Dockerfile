# From the repository's root: docker build -f deploy/Dockerfile -t tupled .

FROM rust:1.95-slim-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked -p tupled-cli

FROM debian:bookworm-slim
RUN useradd --system --uid 8875 tupled && install -d -o tupled -m 700 /data
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/target/release/tupled /usr/local/bin/
USER 8875
# The data folder is then /data/tupled-data.
WORKDIR /data
VOLUME /data
# The server refuses this address until it is given TUPLED_AUTH or TUPLED_INSECURE=true.
ENV TUPLED_LISTEN=0.0.0.0:8875
EXPOSE 8875
ENTRYPOINT ["tupled"]
CMD ["serve"]
