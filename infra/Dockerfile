# The context is the forwarder's bundle: docker build -f infra/Dockerfile dist/forwarder
FROM gcr.io/distroless/nodejs22-debian13:nonroot
WORKDIR /app
COPY --chown=65532:65532 . .
USER 65532:65532
EXPOSE 8080
CMD ["main.js"]
