FROM python:3.12-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/drivethru && /opt/drivethru/bin/pip install --no-cache-dir -c constraints.txt '.[anthropic,google,otel]'

FROM python:3.12-slim
COPY --from=build /opt/drivethru /opt/drivethru
RUN useradd --uid 10001 --create-home drivethru && install -d -o drivethru /data
USER 10001
ENV PATH=/opt/drivethru/bin:$PATH DRIVETHRU_DATA_DIR=/data DRIVETHRU_LOG_FORMAT=json PYTHONUNBUFFERED=1
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["drivethru"]
CMD ["serve", "--host", "0.0.0.0"]
