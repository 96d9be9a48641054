# For the chart or Cloud Run: docker build --build-arg WATCHPOST=REPOSITORY:0.1.0 .
ARG WATCHPOST
FROM ${WATCHPOST} AS watchpost

FROM python:3.13-slim
COPY --from=watchpost /usr/local/bin/ /usr/local/bin/
WORKDIR /scripts
COPY requirements.txt quota.py ./
RUN pip install --no-cache-dir --requirement requirements.txt
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/watchpost"]
