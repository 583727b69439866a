# One image for both roles. From the repository's root:
#   docker build -f deploy/Dockerfile -t mammofed .
FROM python:3.12-slim AS build
RUN python -m venv /opt/mammofed
COPY pyproject.toml README.md /src/
COPY common /src/common
COPY client /src/client
COPY server /src/server
RUN /opt/mammofed/bin/pip install --no-cache-dir /src

FROM python:3.12-slim
COPY --from=build /opt/mammofed /opt/mammofed
# A new named volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --home-dir /state --no-create-home mammofed \
    && install -d -o mammofed -g mammofed -m 700 /state /invitations
ENV PATH=/opt/mammofed/bin:$PATH
USER 10001
WORKDIR /state
CMD ["mammofed", "--help"]
