# From the repository's root, after `cargo build --release`:
#
#   docker build -f deploy/docker/Dockerfile --build-arg BASE=my-toolchain -t polysect .
#
# The base needs a glibc as new as the binary's, and either git or apt-get. An agent's also needs your project's tools.
ARG BASE=debian:12-slim
FROM ${BASE}

USER 0
RUN command -v git || { apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates git git-lfs openssh-client rsync \
    && rm -rf /var/lib/apt/lists/*; }
# Not every base has useradd. A new volume takes its owner from the folder that it covers.
RUN echo 'polysect:*:7311:7311::/var/lib/polysect:/bin/sh' >>/etc/passwd \
    && echo 'polysect:*:7311:' >>/etc/group \
    && mkdir -p /var/lib/polysect /run/polysect \
    && chown 7311:7311 /var/lib/polysect /run/polysect
COPY target/release/polysect /usr/local/bin/
# A base that lacks a library is found out here.
RUN polysect --version

# By number, so that Kubernetes can tell that it is not root.
USER 7311:7311
WORKDIR /var/lib/polysect
ENV HOME=/var/lib/polysect POLYSECT_STATE_DIR=/var/lib/polysect/state POLYSECT_LISTEN=0.0.0.0:7311
EXPOSE 7311
ENTRYPOINT ["polysect"]
