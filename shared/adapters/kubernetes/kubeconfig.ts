import type { RequestOptions } from 'node:https';
import type { KubeConfig } from '@kubernetes/client-node';
import { InputError, messageOf, TransientError } from '../../base/errors.ts';
import type { Kubernetes } from '../../ports/kubernetes.ts';
import { type ClusterAccess, connectKubernetes } from './connect.ts';

async function loadConfig(source: string, load: (config: KubeConfig) => void): Promise<KubeConfig> {
  // Importing the package's index here would keep every generated client in the bundle.
  const library = await import('@kubernetes/client-node/dist/config.js');
  const config = new library.KubeConfig();
  try {
    load(config);
  } catch (error) {
    const { code, path } = error as NodeJS.ErrnoException;
    if (code === 'ENOENT') throw new InputError(`${path ?? source}: no such file`);
    // The later lines of a YAML error quote the file, and so its credentials.
    throw new InputError(`${source}: ${messageOf(error).split('\n')[0]}`);
  }
  if (!config.getCurrentCluster()) throw new InputError(`${source}: current-context names no cluster`);
  if (config.getCurrentCluster()?.proxyUrl) throw new InputError(`${source}: proxy-url is not supported`);
  return config;
}

/** The library caches what an exec plugin gives until it expires, and reads token files again as they rotate. */
async function accessOf(source: string, config: KubeConfig): Promise<ClusterAccess> {
  const options: RequestOptions & { headers: { Authorization?: string } } = { headers: {} };
  try {
    await config.applyToHTTPSOptions(options);
  } catch (error) {
    const detail = error instanceof SyntaxError ? 'its exec plugin did not print JSON' : messageOf(error);
    throw new TransientError(`${source}: could not get credentials: ${detail}`);
  }
  const cluster = config.getCurrentCluster();
  return {
    server: cluster?.server ?? '',
    serverName: cluster?.tlsServerName,
    skipTlsVerify: cluster?.skipTLSVerify,
    ca: options.ca?.toString(),
    cert: options.cert?.toString(),
    key: options.key?.toString(),
    token: options.headers.Authorization?.replace(/^Bearer /, '').trim(),
  };
}

function connectLazily(source: string, load: (config: KubeConfig) => void): Kubernetes {
  let config: Promise<KubeConfig> | undefined;
  let pending: Promise<ClusterAccess> | undefined;
  return connectKubernetes(() => {
    config ??= loadConfig(source, load);
    // Calls that start together share one run of an exec plugin, which may be a sign-in.
    pending ??= config
      .then((loaded) => accessOf(source, loaded))
      .finally(() => {
        pending = undefined;
      });
    return pending;
  });
}

/** Without a path it looks where kubectl does. A bad file is an InputError at the first call. */
export function connectKubeconfig(path?: string): Kubernetes {
  return connectLazily(path ?? 'kubeconfig', (config) => {
    if (path !== undefined) return config.loadFromFile(path);
    config.loadFromDefault();
    // The library's last resort is a made-up cluster on this address.
    if (config.getCurrentCluster()?.server === 'http://localhost:8080') throw new Error('none was found');
  });
}

export function connectInCluster(): Kubernetes {
  return connectLazily("the pod's service account", (config) => {
    config.loadFromCluster();
    if (config.getCurrentCluster()?.server.includes('//undefined'))
      throw new Error('KUBERNETES_SERVICE_HOST is not set');
  });
}
