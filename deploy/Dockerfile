# Build from the repository's root: docker build -f deploy/Dockerfile -t stream-lr .
FROM python:3.11.14-slim-bookworm AS build
WORKDIR /source
COPY pyproject.toml README.md ./
COPY stream_lr stream_lr
RUN python -m venv /opt/stream-lr && /opt/stream-lr/bin/pip install --no-cache-dir .
# The installer, C++ headers and the libraries' own tests come to 90 MB that never run.
WORKDIR /opt/stream-lr/lib/python3.11/site-packages
RUN /opt/stream-lr/bin/pip uninstall --yes pip setuptools && rm -rf pyarrow/include \
    && find scipy numba pyarrow matplotlib mpl_toolkits -type d -name tests -prune -exec rm -r {} +

FROM python:3.11.14-slim-bookworm
RUN useradd --uid 10001 --create-home stream-lr
COPY --from=build /opt/stream-lr /opt/stream-lr

# The kernels are compiled now, for every kind of processor, so that no container has to.
ENV PATH=/opt/stream-lr/bin:$PATH NUMBA_CACHE_DIR=/opt/kernels
RUN ["python", "-m", "stream_lr.cli.warming", "--portable"]

# A number, so that Kubernetes can check runAsNonRoot.
USER 10001
WORKDIR /home/stream-lr

# Inside a container, 127.0.0.1 would hide the metrics and the probes from everyone else.
ENV STREAM_LR_METRICS_HOST=0.0.0.0
EXPOSE 9464
ENTRYPOINT ["stream-lr"]
CMD ["--help"]
