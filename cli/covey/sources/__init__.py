"""Where `covey predict` gets its inputs."""
