# docker build --file deploy/Dockerfile --build-arg FLAVOUR=cpu|cuda|labeling .
ARG FLAVOUR=cpu

FROM python:3.14-slim AS base
ENV PIP_NO_CACHE_DIR=1
WORKDIR /src
COPY constraints.txt pyproject.toml README.md LICENSE ./

FROM base AS labeling
RUN pip install --constraint constraints.txt --group labeling
COPY services services
RUN pip install --no-deps .

# PyTorch's own index has the CPU build, which is gigabytes smaller than the one on PyPI.
FROM base AS cpu-torch
RUN pip install --constraint constraints.txt --index-url https://download.pytorch.org/whl/cpu --no-deps torch

FROM base AS cuda-torch
RUN pip install --constraint constraints.txt torch

FROM cpu-torch AS cpu
COPY services services
COPY deploy/packages packages
RUN pip install --constraint constraints.txt . $(find packages -mindepth 1 -maxdepth 1 ! -name '.*')

FROM cuda-torch AS cuda
# GKE mounts the driver's libraries here, and does not add them to the loader's cache.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
COPY services services
COPY deploy/packages packages
RUN pip install --constraint constraints.txt . $(find packages -mindepth 1 -maxdepth 1 ! -name '.*')

FROM ${FLAVOUR}
RUN useradd --uid 10001 --create-home freshrl
USER 10001
WORKDIR /home/freshrl
ENTRYPOINT ["freshrl"]
