import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import type { ForwarderStatus } from './forwarder.ts';

/** `/healthz` says only that the process answers, since a restart mends no outage and costs a full list. */
export async function serveHealth(
  status: () => ForwarderStatus,
  address: { port: number; host?: string },
): Promise<Server> {
  const server = createServer((request, response) => {
    const path = request.url?.split('?')[0];
    if (path !== '/healthz' && path !== '/readyz') return void response.writeHead(404).end();
    const current = status();
    const code = path === '/readyz' && current.problems.length > 0 ? 503 : 200;
    response.writeHead(code, { 'content-type': 'application/json' }).end(JSON.stringify(current));
  });
  await once(server.listen(address), 'listening');
  return server;
}
