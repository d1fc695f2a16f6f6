import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { CLUSTER_TOKEN_SECRET } from '../../shared/adapters/cluster-access.ts';
import { InputError } from '../../shared/base/errors.ts';
import { readDocuments } from '../input/read-documents.ts';
import { isRecord } from '../input/source.ts';
import type { Outputs } from './record.ts';
import { argv, type Shell } from './shell.ts';
import type { Target } from './target.ts';

export const RELEASE = 'joiner';
const TOKEN_SECRET = 'joiner-functions-token-';

/** The user's own values, read here so that a mistake is found before anything has changed. */
export async function readValuesFile(path: string): Promise<object> {
  const [source, ...more] = await readDocuments(path);
  const parsed = z.record(z.string(), z.unknown()).safeParse(source?.value ?? {});
  if (!parsed.success || more.length > 0) throw new InputError(`${path}: expected one mapping of the chart's values`);
  return parsed.data;
}

/** The paths at which `ours` replaces what the user wrote. */
function replacedPaths(theirs: unknown, ours: unknown, path: string[] = []): string[] {
  if (!isRecord(theirs) || !isRecord(ours)) return isDeepStrictEqual(theirs, ours) ? [] : [path.join('.')];
  const shared = Object.keys(ours).filter((key) => Object.hasOwn(theirs, key));
  return shared.flatMap((key) => replacedPaths(theirs[key], ours[key], [...path, key]));
}

export class Chart {
  readonly #shell: Shell;
  readonly #target: Target;
  readonly #folder: string;
  readonly #userValues: object;

  constructor(shell: Shell, target: Target, folder: string, userValues: object) {
    this.#shell = shell;
    this.#target = target;
    this.#folder = folder;
    this.#userValues = userValues;
  }

  async check(values: object): Promise<void> {
    const replaced = replacedPaths(this.#userValues, values);
    if (replaced.length > 0) this.#shell.note(`--values: joiner deploy sets these itself: ${replaced.join(', ')}`);
    await this.#shell.run(this.#target.helm(['template', RELEASE, this.#folder, ...(await this.#files(values))]));
  }

  async isInstalled(): Promise<boolean> {
    return (await this.#shell.run(this.#target.helm('list', { filter: `^${RELEASE}$`, short: true }))) !== '';
  }

  /** Keeps earlier values, over this release's defaults. */
  async upgrade(values: object): Promise<void> {
    const flags = {
      install: true,
      'create-namespace': true,
      'skip-crds': true,
      'reset-then-reuse-values': true,
      // Helm 4 would apply on the server, and stop at any field that someone has changed with kubectl.
      'server-side': this.#shell.helmMajor >= 4 && 'false',
    };
    await this.#shell.run(this.#target.helm(['upgrade', RELEASE, this.#folder, ...(await this.#files(values))], flags));
  }

  /** The names of the functions' tokens that the cluster honours now. */
  async tokens(): Promise<string[]> {
    const { kubectl, namespace } = this.#target;
    const selector = 'app.kubernetes.io/part-of=joiner';
    const names = await this.#shell.run(kubectl('get secrets', { namespace, selector, output: 'name' }));
    return names.split('\n').flatMap((name) => name.split(`secret/${TOKEN_SECRET}`)[1] ?? []);
  }

  /** The token goes through a file, so that it is in no command line. */
  async copyTokenToVault(token: string, { settings }: Outputs): Promise<void> {
    const shell = this.#shell;
    const { kubectl, namespace } = this.#target;
    const secret = `secret/${TOKEN_SECRET}${token}`;
    const field = 'jsonpath={.data.token}';
    await shell.run(kubectl(['wait', secret], { namespace, for: field, timeout: '2m' }));
    const encoded = await shell.run(kubectl(['get', secret], { namespace, output: field }));
    const command = argv('az', 'keyvault secret set', {
      subscription: settings.AZURE_SUBSCRIPTION_ID,
      'vault-name': /^https:\/\/([^.]+)/.exec(settings.KEY_VAULT_URL ?? '')?.[1],
      name: CLUSTER_TOKEN_SECRET,
      file: await shell.write('token', Buffer.from(encoded, 'base64')),
      output: 'none',
    });
    await shell.patiently(/Forbidden/i, () => shell.run(command));
  }

  /** Ours go last: the two halves of an installation must agree. */
  async #files(values: object): Promise<string[]> {
    const hasOwn = Object.keys(this.#userValues).length > 0;
    const own = hasOwn ? [await this.#shell.write('own-values.json', JSON.stringify(this.#userValues))] : [];
    return [...own, await this.#shell.writeJson('values.json', values)].flatMap((path) => ['--values', path]);
  }
}
