"""What the language-model engines share.

The network is a Llama-style `decoder`, with its products in `linear`. `static` and `native` are two
faster ways to run it, `backend` picks one, and `llama` reads its weights. An `engine` generates
with `tokenizer`, `sampling`, `batching` and `prompt_cache`, and `speak_loop` drives its speech.
"""
