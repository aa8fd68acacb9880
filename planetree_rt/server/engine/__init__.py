"""The reply path: compiled kernels, their shared state and the socket transports."""
