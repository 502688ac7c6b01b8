"""What the integration tests share: the `lab` fixture (see `lab.Lab`), `manifests` and `wait_for`."""
