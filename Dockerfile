# Both stages use the same image, because the virtual environment links to its interpreter.
ARG PYTHON_IMAGE=python:3.13-slim

FROM ${PYTHON_IMAGE} AS build
WORKDIR /src
COPY requirements.txt .
RUN python -m venv --without-pip /opt/lbc \
 && pip --python /opt/lbc/bin/python install --no-cache-dir --no-deps --only-binary=:all: -r requirements.txt
COPY pyproject.toml README.md LICENSE ./
COPY controller controller
COPY pkg pkg
RUN pip --python /opt/lbc/bin/python install --no-cache-dir --no-deps . \
 && pip --python /opt/lbc/bin/python check

FROM ${PYTHON_IMAGE}
COPY --from=build /opt/lbc /opt/lbc
# Nothing is writable at run time, so bytecode that is missing now would be compiled again at every start.
# The base image has none for the standard library.
RUN python -m compileall -q -x '/(test|tests|site-packages)/' "$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')" \
 && python -m compileall -q /opt/lbc/lib
ENV PATH=/opt/lbc/bin:$PATH PYTHONDONTWRITEBYTECODE=1 PYTHONUNBUFFERED=1
# A number, so that the kubelet can check runAsNonRoot.
USER 65534:65534
EXPOSE 8080 9443 61779
ENTRYPOINT ["lbc", "run"]
