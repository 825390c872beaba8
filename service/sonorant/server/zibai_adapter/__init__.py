"""zibai, with the deadlines, hang-up detection, connection limits and upgrades that it lacks.

The rest of the server sees an `HttpServer`, which hands it an `Exchange` for each request, and a
`ClientSocket` if it takes the connection over. Nothing outside this package imports zibai.

zibai has no hooks for any of this, so it is given subclasses of `socket.socket`. That relies on
behaviour which zibai does not promise, and is why its version is pinned:

- It calls `accept` on the socket that it is given, and then uses only `recv`, `sendall` and `close`
  for I/O on the result. It skips an `accept` that raises `ConnectionError`, and stops serving after
  any other error.
- One pool thread serves a connection for its whole life and calls `recv` before it calls the app.
  The WSGI environment has no socket, so `recv` records the connection in a thread-local.
- Connections beyond `max_workers` wait in a queue, unread, so another thread may answer or close
  them.
- It retries a `recv` that raises `TimeoutError`, but drops the connection on `ConnectionError`.
  That error, and h11's for a malformed body, reach the app through `wsgi.input`.
- It closes without a reply when it cannot parse a request, so `close` sends the 400.
- Before it reuses a connection it reads the rest of the request's body, however long.
- It writes the app's response even after an upgrade, so `sendall` discards that.
- It fails on a response to HEAD that has a body.
- Its accept loop checks the exit event every 0.1 s, and its shutdown waits for requests but does
  not end them.
- Its log records carry the whole WSGI environment, API key included, so its loggers are disabled.
"""
