"""The folders that MLflow, Ray Tune, Transformers and other tools make."""
