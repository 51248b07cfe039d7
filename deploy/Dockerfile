# In an unpacked Linux release, or in a checkout after
# `CGO_ENABLED=0 GOOS=linux go build -o . ./cmd/...`:
#
#   docker build -f deploy/Dockerfile -t tlcache .
#   docker run --stop-timeout 90 --memory 2g -p 6380:6380 -p 8080:8080 \
#     -v tlcache:/data -v "$PWD/password:/run/secrets/tlcache-password:ro" tlcache
#
# It listens on every address, so it does not start without the password file,
# which user 10001 must be able to read.
FROM alpine:3
RUN mkdir -m 700 /data && chown 10001:10001 /data
COPY tlcache tlctl /usr/local/bin/
USER 10001:10001
ENV TLCACHE_DIR=/data/tlcache \
    TLCACHE_LISTEN=:6380 \
    TLCACHE_HTTP=:8080 \
    TLCACHE_PASSWORD_FILE=/run/secrets/tlcache-password
VOLUME /data
EXPOSE 6380 8080
ENTRYPOINT ["tlcache"]
