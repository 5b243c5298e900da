# EXPORT_DIR=$PWD/runs/example/export docker compose -f export/compose.yaml up
services:
  serving:
    image: tensorflow/serving:2.22.0
    # The server checks no identity, so only this machine may reach it.
    ports:
      - "127.0.0.1:8500:8500" # gRPC
      - "127.0.0.1:8501:8501" # REST
    volumes:
      - "${EXPORT_DIR:?Set EXPORT_DIR to the absolute path of an export directory}:/models/tfkg:ro"
      - "./models.config:/config/models.config:ro"
      - "./batching.config:/config/batching.config:ro"
    command:
      - --model_config_file=/config/models.config
      - --enable_batching=true
      - --batching_parameters_file=/config/batching.config
