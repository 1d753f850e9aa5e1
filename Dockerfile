# Any image with Python 3.14 or later as python3, and its venv module.
ARG BASE=python:3.14-slim

FROM ${BASE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
COPY requirements/operator.txt ./
RUN python3 -m venv /opt/slicewright \
    && /opt/slicewright/bin/pip install --require-hashes --only-binary :all: -r operator.txt
COPY pyproject.toml README.md ./
COPY operator operator
RUN /opt/slicewright/bin/pip install --no-deps . \
    && /opt/slicewright/bin/pip uninstall --yes pip

FROM ${BASE}
COPY --from=build /opt/slicewright /opt/slicewright
ENV PATH=/opt/slicewright/bin:$PATH PYTHONUNBUFFERED=1 PYTHONDONTWRITEBYTECODE=1
USER 65532:65532
ENTRYPOINT ["slicewright"]
CMD ["operator"]
