"""The wire models, for the client and the server alike."""

from sonorant_client.schema.replies import *  # noqa: F403
from sonorant_client.schema.requests import *  # noqa: F403
from sonorant_client.schema.requests import _WireModel as _WireModel
