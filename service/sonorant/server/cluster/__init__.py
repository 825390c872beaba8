"""The same front, with the models in replicas that Ray Serve places, scales and routes to."""

from sonorant.server.cluster.application import Scaling
from sonorant.server.cluster.front import connect

__all__ = ["Scaling", "connect"]
