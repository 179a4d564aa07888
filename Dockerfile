# Any base will do that has Node 26 or later on the PATH or in /nodejs/bin; the first also needs npm and a shell.
ARG BUILD_IMAGE=docker.io/library/node:26-slim
ARG RUNTIME_IMAGE=gcr.io/distroless/nodejs26-debian13:nonroot

# The bundle is the same on every architecture, so this stage runs on the builder's own, and nothing is emulated.
FROM --platform=${BUILDPLATFORM} ${BUILD_IMAGE} AS build
WORKDIR /source
COPY package.json package-lock.json .npmrc ./
RUN npm ci --include=dev --ignore-scripts --no-audit --no-fund
COPY . .
RUN node hack/build.js

# No RUN. The extension makes the bundle a module without a package.json beside it.
FROM ${RUNTIME_IMAGE}
LABEL org.opencontainers.image.title="stallwatch" \
      org.opencontainers.image.description="Fails Argo Workflows steps whose pods cannot start"
COPY --from=build /source/dist/stallwatch.js /app/stallwatch.mjs
COPY --from=build /source/dist/sbom.cdx.json /source/dist/THIRD-PARTY-NOTICES.txt /app/
ENV PATH=/nodejs/bin:/usr/local/bin:/usr/bin:/bin NODE_ENV=production
# A number, so that the kubelet can check runAsNonRoot.
USER 65532:65532
EXPOSE 10250 8080
ENTRYPOINT ["node", "/app/stallwatch.mjs"]
CMD ["--help"]
