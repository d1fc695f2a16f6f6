import { z } from 'zod';
import chartSchema from '../../infra/chart/values.schema.json' with { type: 'json' };
import { CLUSTER_TOKEN_SECRET } from '../../shared/adapters/cluster-access.ts';
import { InputError } from '../../shared/base/errors.ts';
import { readDocuments } from '../input/read-documents.ts';
import type { Outputs } from './record.ts';
import { argv, type Shell } from './shell.ts';
import type { Target } from './target.ts';
import { differences, knownValues, mergeValues } from './values.ts';

export const RELEASE = 'joiner';
const TOKEN_SECRET = 'joiner-functions-token-';

const valuesSchema = z.record(z.string(), z.unknown());

/** The user's own values, read here so that a mistake is found before anything has changed. */
export async function readValuesFile(path: string): Promise<object> {
  const [source, ...more] = await readDocuments(path);
  const parsed = valuesSchema.safeParse(source?.value ?? {});
  if (!parsed.success || more.length > 0) throw new InputError(`${path}: expected one mapping of the chart's values`);
  return parsed.data;
}

export class Chart {
  readonly #shell: Shell;
  readonly #target: Target;
  readonly folder: string;
  readonly #userValues: object;

  constructor(shell: Shell, target: Target, folder: string, userValues: object) {
    this.#shell = shell;
    this.#target = target;
    this.folder = folder;
    this.#userValues = userValues;
  }

  async check(values: object): Promise<void> {
    const replaced = differences(this.#userValues, values)
      .filter(({ before, after }) => before !== undefined && after !== undefined)
      .map(({ path }) => path);
    if (replaced.length > 0) this.#shell.note(`--values: joiner deploy sets these itself: ${replaced.join(', ')}`);
    await this.#shell.run(this.#target.helm(['template', RELEASE, this.folder, ...(await this.#files(values))]));
  }

  async isInstalled(): Promise<boolean> {
    return (await this.#shell.run(this.#target.helm('list', { filter: `^${RELEASE}$`, short: true }))) !== '';
  }

  /** What an upgrade with `values` would leave the release with. */
  async valuesAfter(values: object): Promise<object> {
    return [await this.#keptValues(), this.#userValues, values].reduce(mergeValues);
  }

  /** How the cluster's objects would change, as kubectl shows it. It masks Secrets. */
  async diff(values: object): Promise<string> {
    const shell = this.#shell;
    const file = await shell.writeJson('all-values.json', await this.valuesAfter(values));
    const objects = await shell.run(this.#target.helm(['template', RELEASE, this.folder], { values: file }));
    return shell.compare(this.#target.kubectl('diff', { filename: await shell.write('chart.yaml', objects) }));
  }

  /** Keeps earlier values, over this release's defaults. */
  async upgrade(values: object): Promise<void> {
    const flags = {
      install: true,
      'create-namespace': true,
      'skip-crds': true,
      'reset-values': true,
      // Helm 4 would apply on the server, and stop at any field that someone has changed with kubectl.
      'server-side': this.#shell.helmMajor >= 4 && 'false',
    };
    const files = await this.#files(values, await this.#keptValues());
    await this.#shell.run(this.#target.helm(['upgrade', RELEASE, this.folder, ...files], flags));
  }

  /** The values that name the image which the forwarder runs now. */
  async runningImage(): Promise<object> {
    const { image } = valuesSchema.parse(await this.#keptValues());
    return image ? { image } : {};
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

  /** Helm's own reuse would keep a later release's values too, which this chart refuses after a rollback. */
  async #keptValues(): Promise<object> {
    if (!(await this.isInstalled())) return {};
    const get = this.#target.helm(['get', 'values', RELEASE], { output: 'json' });
    return knownValues((await this.#shell.read(get, valuesSchema.nullable(), null)) ?? {}, chartSchema);
  }

  /** Ours go last: the two halves of an installation must agree. */
  async #files(values: object, kept: object = {}): Promise<string[]> {
    const theirs = mergeValues(kept, this.#userValues);
    const own =
      Object.keys(theirs).length > 0 ? [await this.#shell.write('own-values.json', JSON.stringify(theirs))] : [];
    return [...own, await this.#shell.writeJson('values.json', values)].flatMap((path) => ['--values', path]);
  }
}
