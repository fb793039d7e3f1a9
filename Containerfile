# The image for buzz-backend-kubernetes. It has the built-in runtime; add others in an image of
# your own. See docs/remote-agents.md.
FROM python:3.13-slim

RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home --shell /bin/bash agent

# By name, so that no key or .env beside them gets into the image.
WORKDIR /usr/src/buzz-tui
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY buzz_agents buzz_agents
COPY buzz_core buzz_core
COPY buzz_tui buzz_tui
COPY relay relay
COPY styles styles
RUN pip install --no-cache-dir --constraint constraints.txt .

USER 10001:10001
WORKDIR /home/agent
CMD ["buzz-acp"]
