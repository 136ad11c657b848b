"""All that knows of hardware: devices and threads, XLA, and replicas."""
