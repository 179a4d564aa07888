name: Release

on:
  push:
    tags: ["v*"]

# The jobs that run npm's packages on the runner can write nothing. Each of the other two can write one thing.
permissions: {}

jobs:
  checks:
    uses: ./.github/workflows/ci.yaml
    permissions:
      contents: read

  files:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: read
    outputs:
      image: ${{ steps.name.outputs.image }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476 # v3.0.0
        with:
          environment-name: release
          create-args: nodejs=26 kubernetes-helm
      - name: Name the image after this repository
        id: name
        run: echo "image=ghcr.io/${GITHUB_REPOSITORY,,}" >>"$GITHUB_OUTPUT"
      - name: Make the release's files
        # A login shell activates the environment.
        shell: bash -el {0}
        env:
          IMAGE: ${{ steps.name.outputs.image }}
        run: npm run release -- "$GITHUB_REF_NAME" --image "$IMAGE" --out release
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: release
          path: release
          if-no-files-found: error

  image:
    needs: [checks, files]
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: read
      packages: write
    env:
      IMAGE: ${{ needs.files.outputs.image }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Build and try the image for this runner
        run: |
          docker buildx create --use
          docker buildx build --load --tag candidate .
          test "v$(docker run --rm candidate --version)" = "$GITHUB_REF_NAME"
      - name: Publish it for amd64 and arm64
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker buildx build --push --platform linux/amd64,linux/arm64 --tag "$IMAGE:${GITHUB_REF_NAME#v}" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --label "org.opencontainers.image.revision=$GITHUB_SHA" \
            --label "org.opencontainers.image.version=${GITHUB_REF_NAME#v}" .

  # Last, so that no release names an image that is not there.
  publish:
    needs: [files, image]
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: release
          path: release
      - name: Publish the files
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          IMAGE: ${{ needs.files.outputs.image }}
          PRERELEASE: ${{ contains(github.ref_name, '-') }}
        run: |
          gh release create "$GITHUB_REF_NAME" release/* --verify-tag --prerelease="$PRERELEASE" \
            --notes "The image is $IMAGE:${GITHUB_REF_NAME#v}. CHANGELOG.md lists the changes."
