"""Running in production: tracking, the registry, retraining, serving and clusters."""
