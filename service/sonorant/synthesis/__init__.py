"""From a request to audio: the queue, its worker, and the pipeline around them."""
