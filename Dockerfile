FROM golang:1.27 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /image/toolgate ./cmd/toolgate \
 && install -D -m 644 /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/ca-certificates.crt \
 && mkdir -p /owned/tmp /owned/workspace/.toolgate

# The image has no Go, so build the plugins before they are mounted or copied in.
FROM scratch
COPY --from=build /image /
COPY --from=build --chown=65532:65532 /owned /
USER 65532:65532
WORKDIR /workspace
VOLUME ["/workspace/.toolgate", "/tmp"]
EXPOSE 7420
ENTRYPOINT ["/toolgate"]
CMD ["serve", "--listen", "0.0.0.0:7420", "--json"]
