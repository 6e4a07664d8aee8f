"""Fine-tuning as a service: examples in, a job, and a model version out. `training/lora` does the sums."""
