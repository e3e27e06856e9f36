# From the repository's root: docker build -f deploy/Dockerfile -t kithrec .
FROM python:3.12-slim-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends g++
COPY . /source
RUN python -m venv /opt/kithrec && /opt/kithrec/bin/pip install --no-cache-dir '/source[serve]'

FROM python:3.12-slim-bookworm
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home kithrec && install -d -o kithrec /model
COPY --from=build /opt/kithrec /opt/kithrec
COPY deploy/entrypoint.sh deploy/nightly.sh /opt/kithrec/
ENV PATH=/opt/kithrec/bin:$PATH
USER kithrec
WORKDIR /model
VOLUME /model
EXPOSE 8000
HEALTHCHECK --start-period=120s \
    CMD ["python", "-c", "import urllib.request as web; web.urlopen('http://127.0.0.1:8000/health', timeout=5)"]
ENTRYPOINT ["sh", "/opt/kithrec/entrypoint.sh"]
# It refuses to start without a token: set KITHREC_TOKEN, or give a command with --token-file.
CMD ["kithrec", "serve", "model.kith", "--host", "0.0.0.0"]
