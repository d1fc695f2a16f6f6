import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { pipeline } from 'node:stream';

/** A second way to a server on loopback, which can be blocked as by a firewall. */
export async function serveTunnel(target: string) {
  const url = new URL(target);
  const { port, hostname } = url;
  const sockets = new Set();
  let isBlocked = false;
  const server = createServer((socket) => {
    if (isBlocked) return void socket.destroy();
    sockets.add(socket);
    pipeline(socket, connect(Number(port), hostname), socket, () => sockets.delete(socket));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  url.port = String(server.address().port);
  function block() {
    isBlocked = true;
    for (const socket of sockets) socket.destroy();
  }
  return {
    url: url.origin,
    block,
    close() {
      block();
      return once(server.close(), 'close');
    },
  };
}
